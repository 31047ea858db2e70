import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import type { Informer } from '../../kube-client/reflector.ts';
import type { Log } from '../../telemetry/log.ts';
import { UserError } from '../../util/errors.ts';
import { MAX_DOCUMENT_BYTES } from '../yaml/read-document.ts';
import { PolicyUpdates, type PolicyContent, type PolicyListener } from './updates.ts';

const POLL_MS = 250;
const PROBLEM_BY_CODE: Readonly<Record<string, string>> = {
  ENOENT: 'there is no such file; check the path',
  EACCES: 'this user may not read the file; change its permissions',
  EISDIR: 'this is a folder; name the policy file in it',
};

/** Stops just past the size limit, so that a huge or endless input is refused at once. */
export async function readPolicyBytes(input: Readable): Promise<PolicyContent> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of input as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > MAX_DOCUMENT_BYTES) break;
    }
  } catch (error) {
    const { code = '', message } = error as NodeJS.ErrnoException;
    return { problem: PROBLEM_BY_CODE[code] ?? `cannot read the file: ${message}` };
  }
  return Buffer.concat(chunks);
}

/**
 * Applies the policy in a file, and again whenever it changes. Throws if it is bad to begin with, unless `hasFallback`.
 *
 * It polls the path, where a file watcher would follow the old file after an editor's rename or the
 * kubelet's swap of a symbolic link, and would hear nothing on a network mount.
 */
export async function followPolicyFile(
  path: string,
  listener: PolicyListener,
  log: Log,
  hasFallback = false,
): Promise<Informer> {
  let seen = await fingerprint(path);
  let applied = seen;
  const updates = new PolicyUpdates(path, listener, log);
  const [fault, ...others] =
    (await updates.offer(await readPolicyBytes(createReadStream(path)))) ?? [];
  if (fault !== undefined && !hasFallback) {
    const hint = others.length > 0 ? ` (and ${others.length} more: run "evenkeel check")` : '';
    throw new UserError(fault + hint);
  }

  let lastHeardMs = Date.now();
  let isStopped = false;
  const poll = async (): Promise<void> => {
    const before = seen;
    seen = await fingerprint(path);
    // Half a policy can be a valid policy, so a file is read only once it has stopped changing.
    if (seen !== applied && seen === before) {
      const content = await readPolicyBytes(createReadStream(path));
      if (seen === (await fingerprint(path)) && !isStopped) {
        // What kept the file from being read may pass without the file changing.
        applied = Buffer.isBuffer(content) ? seen : 'unread';
        void updates.offer(content);
      }
    }
    if (seen !== undefined) lastHeardMs = Date.now();
    if (!isStopped) timer.refresh();
  };
  const timer = setTimeout(() => void poll(), POLL_MS);

  return {
    ready: updates.ready,
    get lastHeardMs() {
      return lastHeardMs;
    },
    stop() {
      isStopped = true;
      clearTimeout(timer);
    },
  };
}

/** Changes whenever the file at `path` is written or replaced. A pipe is read once, so has none. */
async function fingerprint(path: string): Promise<string | undefined> {
  const file = await stat(path).catch(() => undefined);
  return file?.isFile()
    ? [file.dev, file.ino, file.size, file.mtimeMs, file.ctimeMs].join()
    : undefined;
}
