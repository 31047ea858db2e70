import type { RequestInfo } from '../kube/request/request-info.ts';
import { asciiJson } from './ascii-json.ts';
import type { LineWriter } from './line-writer.ts';

const MAX_TEXT_LENGTH = 1024;

/** What is known of a request when it ends. One that is refused early has few of these. */
export interface Access {
  readonly method: string;
  readonly target: string;
  readonly sourceIP: string;
  readonly userAgent: string;
  readonly outcome: 'completed' | 'failed' | 'aborted' | 'refused';
  readonly code?: number;
  readonly reason?: string;
  readonly wouldRefuse?: string;
  readonly tenant?: string;
  readonly user?: string;
  readonly impersonatedUser?: string;
  readonly request?: RequestInfo;
  readonly waitMs?: number;
  readonly durationMs?: number;
  /** Seats held, times how long. */
  readonly costSeatMs?: number;
  readonly workSeatMs?: number;
  readonly bytes?: number;
  readonly auditID?: string;
}

const clipped = (text: string | undefined): string | undefined =>
  text ? text.slice(0, MAX_TEXT_LENGTH) : undefined;
const tenths = (ms: number | undefined): number | undefined =>
  ms === undefined ? undefined : Math.round(ms * 10) / 10;

/** A JSON line for each request. The query is left out: an exec's holds its command line. */
export class AccessLog {
  constructor(private readonly writer: Pick<LineWriter, 'add'>) {}

  record(access: Access): void {
    const { request } = access;
    const line = asciiJson({
      time: new Date().toISOString(),
      tenant: access.tenant,
      user: clipped(access.user),
      impersonatedUser: clipped(access.impersonatedUser),
      sourceIP: access.sourceIP,
      userAgent: clipped(access.userAgent),
      method: clipped(access.method),
      path: clipped(access.target.split('?', 1)[0]),
      verb: clipped(request?.verb),
      namespace: clipped(request?.namespace),
      resource: clipped(request?.resource),
      outcome: access.outcome,
      code: access.code,
      reason: access.reason,
      wouldRefuse: access.wouldRefuse,
      waitMs: tenths(access.waitMs),
      durationMs: tenths(access.durationMs),
      costSeatMs: tenths(access.costSeatMs),
      workSeatMs: tenths(access.workSeatMs),
      bytes: access.bytes,
      auditID: clipped(access.auditID),
    });
    this.writer.add(line);
  }
}
