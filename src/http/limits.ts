import { Rejection } from '../kube/status.ts';

const KIB = 1024;
const MIB = 1024 * KIB;

/** The limits that docs/reference.md states. */
export const LIMITS = {
  /** The API server's own limit. */
  bodyBytes: 3 * MIB,
  /** The request target and all header names and values. */
  headBytes: 128 * KIB,
  headerLines: 4096,
  connections: 8192,
  /** Connections with no open request that have sent much of a head, but not its end. */
  unfinishedHeads: 256,
  streamsPerConnection: 1000,
  pipelinedRequests: 32,
  /** The heads of those together. */
  pipelinedBytes: 16 * KIB,
  handshakeMs: 10_000,
  /** For the head of a request, and again for its body. */
  sendMs: 30_000,
  /** Longer than client-go keeps an idle connection, so that the client is the one to close it. */
  idleConnectionMs: 120_000,
  /** Only a backstop: the API server's own time limit rules. */
  serverSilenceMs: 3_600_000,
  readerStallMs: 30_000,
  /** How long a request runs on after its client has left. */
  abandonedMs: 500,
  /** Closing on a client that is still sending could keep it from reading the last response. */
  lingerMs: 2000,
  shutdownMs: 20_000,

  uploadBudgetBytes: 48 * MIB,
  /** For the part of a body that a client may send before anyone reads it. */
  waitingUploadBudgetBytes: 32 * MIB,
  responseBudgetBytes: 64 * MIB,
};

export type Limits = Readonly<typeof LIMITS>;

/** The size of the target and headers. HTTP/2 has the target among its headers. */
export function headBytesOf(target: string, rawHeaders: readonly string[]): number {
  const targetBytes = rawHeaders[0]?.startsWith(':') ? 0 : target.length;
  return rawHeaders.reduce((bytes, part) => bytes + part.length, targetBytes);
}

export function headTooLarge({ headBytes, headerLines }: Limits): Rejection {
  const message = `The request's URL and headers are over Evenkeel's limit of ${headBytes / 1024} KiB or ${headerLines} lines. Send a shorter URL, a smaller token or fewer headers.`;
  return new Rejection(431, 'headers-too-large', message);
}
