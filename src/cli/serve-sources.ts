import type { ApiClient } from '../cluster/api-client.ts';
import type { Follower } from '../cluster/list-watch.ts';
import { followNamespaces, type NamespaceListener } from '../cluster/namespaces.ts';
import { followPolicyConfigMap } from '../cluster/policy-configmap.ts';
import { followPolicyFile } from '../cluster/policy-file.ts';
import type { Policy } from '../policy/policy.ts';
import type { Log } from '../telemetry/log.ts';

type SourceName = 'policy' | 'namespaces';

export interface PolicyFlags {
  readonly policy?: string;
  readonly policyConfigmap?: string;
}

/** What the proxy keeps in step with. It is ready once each has spoken, and stays so. */
export class Sources {
  isPolicyGood = true;
  readonly followers = new Map<SourceName, Follower>();
  readonly awaited = new Set<SourceName>();

  constructor(
    private readonly api: ApiClient,
    private readonly log: Log,
  ) {}

  async followPolicy(flags: PolicyFlags, apply: (policy: Policy) => void): Promise<void> {
    const { api, log } = this;
    const listener = {
      changed: (policy: Policy): void => {
        apply(policy);
        this.isPolicyGood = true;
      },
      rejected: (): void => void (this.isPolicyGood = false),
    };
    if (flags.policy !== undefined) {
      this.add('policy', await followPolicyFile(flags.policy, listener, log));
    } else if (flags.policyConfigmap !== undefined) {
      this.isPolicyGood = false;
      this.add('policy', followPolicyConfigMap(api, flags.policyConfigmap, listener, log));
    }
  }

  followNamespaces(listener: NamespaceListener): void {
    this.add('namespaces', followNamespaces(this.api, listener, this.log));
  }

  async ready(): Promise<void> {
    await Promise.all([...this.followers.values()].map(({ ready }) => ready));
  }

  private add(name: SourceName, follower: Follower): void {
    this.followers.set(name, follower);
    this.awaited.add(name);
    void follower.ready.then(() => this.awaited.delete(name));
  }
}
