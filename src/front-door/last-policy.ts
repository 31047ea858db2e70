import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { completePolicy } from '../policy/complete-policy.ts';
import type { Policy } from '../policy/policy.ts';
import { PolicyUpdates } from '../policy/sources/updates.ts';
import type { Log } from '../telemetry/log.ts';
import { ignore, messageOf } from '../util/errors.ts';

/** The last good policy, kept on disk for a start at which its source cannot be read. */
export class LastPolicy {
  constructor(
    private readonly path: string,
    private readonly log: Log,
  ) {}

  /** With none to be had, nobody is held back on a guess. */
  async read(): Promise<Policy> {
    let policy = completePolicy({ version: 1, mode: 'observe' });
    const bytes = await readFile(this.path).catch(ignore);
    const listener = { changed: (kept: Policy) => (policy = kept), rejected: ignore };
    if (bytes) await new PolicyUpdates(this.path, listener, this.log).offer(bytes);
    return policy;
  }

  keep(bytes: Buffer): void {
    const { path } = this;
    try {
      mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
      writeFileSync(`${path}.new`, bytes, { mode: 0o600, flush: true });
      renameSync(`${path}.new`, path);
    } catch (error) {
      this.log.warn(
        { cause: messageOf(error) },
        `cannot keep the policy in ${path}; a restart may begin with an older one`,
      );
    }
  }
}
