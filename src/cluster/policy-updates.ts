import { formatFault, type Fault } from '../policy/fault.ts';
import type { Policy } from '../policy/policy.ts';
import { readPolicy } from '../policy/read-policy.ts';
import type { Log } from '../telemetry/log.ts';

export interface PolicyListener {
  changed(policy: Policy): void;
  /** The source holds a bad policy, or none. The faults are in the log already. */
  rejected(): void;
}

/** What a source holds: the policy's bytes, or why it has none. */
export type PolicyContent = Buffer | { readonly problem: string };

/** Turns what a source holds into policies. Each applies whole or not at all. */
export class PolicyUpdates {
  /** Resolves at the first good policy. */
  readonly ready: Promise<void>;
  readonly #source: string;
  readonly #listener: PolicyListener;
  readonly #log: Log;
  #becomeReady?: () => void;
  #hasPolicy = false;
  #last: Buffer | string | undefined;

  constructor(source: string, listener: PolicyListener, log: Log) {
    this.ready = new Promise((resolve) => (this.#becomeReady = resolve));
    this.#source = source;
    this.#listener = listener;
    this.#log = log;
  }

  /** Returns the faults, which are none for a good policy, or undefined if nothing has changed. */
  offer(content: PolicyContent): readonly string[] | undefined {
    const last = this.#last;
    if (!Buffer.isBuffer(content)) {
      this.#last = content.problem;
      return last === content.problem
        ? undefined
        : this.#reject([{ line: undefined, message: content.problem }]);
    }
    this.#last = content;
    if (Buffer.isBuffer(last) && last.equals(content)) return undefined;

    const reading = readPolicy(content);
    if (reading.kind === 'faults') return this.#reject(reading.faults);
    this.#listener.changed(reading.policy);
    this.#log.info(
      { source: this.#source, tenants: reading.policy.tenants.length },
      'policy applied',
    );
    this.#hasPolicy = true;
    this.#becomeReady?.();
    return [];
  }

  #reject(faults: readonly Fault[]): string[] {
    const lines = faults.map((fault) => formatFault(this.#source, fault));
    const outcome = this.#hasPolicy
      ? 'the last good one stays in force'
      : 'there is no earlier one to keep';
    this.#log.error({ source: this.#source, faults: lines }, `policy rejected; ${outcome}`);
    this.#listener.rejected();
    return lines;
  }
}
