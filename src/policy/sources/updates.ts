import { isDeepStrictEqual } from 'node:util';
import type { Log } from '../../telemetry/log.ts';
import { completePolicy } from '../complete-policy.ts';
import { formatFault, type Fault } from '../fault.ts';
import type { Policy } from '../policy.ts';
import type { PolicyEntries } from '../schema/policy-schema.ts';
import { FOR_THE_POLICY, PolicyReader } from './reader.ts';

export interface PolicyListener {
  /** If it gives a promise, the policy is in force once that resolves. */
  changed(policy: Policy, bytes: Buffer): unknown;
  /** The source holds a bad policy, or none. The faults are in the log already. */
  rejected(): void;
}

/** What a source holds: the policy's bytes, or why it has none. */
export type PolicyContent = Buffer | { readonly problem: string };

/** Turns what a source holds into policies. Each applies whole or not at all. */
export class PolicyUpdates {
  /** Resolves at the first good policy. */
  readonly ready: Promise<void>;
  private readonly reader = new PolicyReader(FOR_THE_POLICY);
  private becomeReady?: () => void;
  private hasPolicy = false;
  private newest: PolicyContent | undefined;
  private latestRead = new AbortController();

  constructor(
    private readonly source: string,
    private readonly listener: PolicyListener,
    private readonly log: Log,
  ) {
    this.ready = new Promise((resolve) => (this.becomeReady = resolve));
  }

  /**
   * Gives the faults, which are none for a good policy. Gives undefined if the content is what it
   * was, or was replaced while it was being read.
   */
  async offer(content: PolicyContent): Promise<readonly string[] | undefined> {
    if (isDeepStrictEqual(content, this.newest)) return undefined;
    this.newest = content;
    this.latestRead.abort();
    if (!Buffer.isBuffer(content))
      return this.reject([{ line: undefined, message: content.problem }]);

    const { signal } = (this.latestRead = new AbortController());
    const reading = await this.reader.read<PolicyEntries>({ bytes: content }, signal);
    if (reading === undefined || signal.aborted) return undefined;
    if ('faults' in reading) return this.reject(reading.faults);
    const policy = completePolicy(reading.value);
    await this.listener.changed(policy, content);
    this.log.info({ source: this.source, tenants: policy.tenants.length }, 'policy applied');
    this.hasPolicy = true;
    this.becomeReady?.();
    return this.newest === content ? [] : undefined;
  }

  private reject(faults: readonly Fault[]): string[] {
    const lines = faults.map((fault) => formatFault(this.source, fault));
    const outcome = this.hasPolicy
      ? 'the last good one stays in force'
      : 'there is no earlier one to keep';
    this.log.error({ source: this.source, faults: lines }, `policy rejected; ${outcome}`);
    this.listener.rejected();
    return lines;
  }
}
