import type { LastPolicy } from '../front-door/last-policy.ts';

import type { ApiClient } from '../kube-client/api-client.ts';
import { followNamespaces } from '../kube-client/namespaces.ts';
import type { Informer } from '../kube-client/reflector.ts';
import type { Policy } from '../policy/policy.ts';
import { configMapNameOf, followPolicyConfigMap } from '../policy/sources/configmap.ts';
import { Delegations } from '../policy/sources/delegations.ts';
import { followPolicyFile } from '../policy/sources/file.ts';
import type { PolicyListener } from '../policy/sources/updates.ts';
import type { Log } from '../telemetry/log.ts';
import { MAX_DISCOVERED } from '../tenancy/discovery/discovery.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';
import type { Journal } from './journal.ts';
import { newsOf, tenantNamesIn } from './policy-news.ts';

/** Namespaces may change by the thousand, and the other parts need learn of that only once. */
const TENANTS_CHANGED_DELAY_MS = 250;
const SWEEP_INTERVAL_MS = 5 * 60_000;

export interface PolicyFlags {
  readonly policy?: string;
  readonly policyConfigmap?: string;
}

/** Keeps the tenancy in step with the policy and the namespaces. Once each has answered, it stays ready. */
export class Sources implements PolicyListener {
  isPolicyGood = true;
  /** When the source got the bad policy that it holds now. */
  rejectedAt: string | undefined;
  policyChanges = 0;
  /** Each replica sees the same change, and one Event is enough. */
  isWriter = (): boolean => true;
  private hasPolicy = false;
  private lastPolicy: LastPolicy | undefined;
  readonly informers = new Map<string, Informer>();
  readonly delegations: Delegations;
  private readonly awaited = new Set<string>();
  private wasDiscoveryFull = false;

  /** `apply` is called after each new policy, and when tenants come or go. */
  constructor(
    private readonly api: ApiClient,
    private readonly tenancy: Tenancy,
    private readonly log: Log,
    private readonly journal: Journal,
    private readonly apply: (policy: Policy) => void,
  ) {
    this.delegations = new Delegations(api, tenancy, log);
    let timer: NodeJS.Timeout | undefined;
    tenancy.onRegistryChange = () => {
      timer ??= setTimeout(() => {
        timer = undefined;
        this.announce();
      }, TENANTS_CHANGED_DELAY_MS);
    };
    setInterval(() => tenancy.sweep(), SWEEP_INTERVAL_MS).unref();
    this.announce();
  }

  get whyUnready(): string | undefined {
    const awaited = [...this.awaited].join(' and the ');
    return awaited === '' || this.lastPolicy
      ? undefined
      : `waiting for the ${awaited}; the log says why`;
  }

  /** With `lastPolicy`, that one is in force until the source has a good one. */
  async followPolicy(
    { policy, policyConfigmap }: PolicyFlags,
    lastPolicy?: LastPolicy,
  ): Promise<void> {
    if (lastPolicy) {
      await this.tenancy.setPolicyInSlices(await lastPolicy.read());
      this.announce();
    }
    this.lastPolicy = lastPolicy;
    if (policy !== undefined)
      this.add('policy', await followPolicyFile(policy, this, this.log, lastPolicy !== undefined));
    if (policyConfigmap === undefined) return;
    this.isPolicyGood = false;
    const informer = followPolicyConfigMap(this.api, policyConfigmap, this, this.log);
    this.add('policy', informer);
    this.journal.subject = () => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      ...configMapNameOf(policyConfigmap),
      uid: informer.uid,
    });
  }

  followNamespaces(): void {
    this.add('namespaces', followNamespaces(this.api, this.tenancy, this.log));
  }

  async ready(): Promise<void> {
    await Promise.all(Array.from(this.informers.values(), ({ ready }) => ready));
  }

  async changed(policy: Policy, bytes: Buffer): Promise<void> {
    const { tenancy } = this;
    this.lastPolicy?.keep(bytes);
    const earlier = this.hasPolicy
      ? { policy: tenancy.index.policy, names: tenantNamesIn(tenancy) }
      : undefined;
    [this.isPolicyGood, this.hasPolicy, this.rejectedAt] = [true, true, undefined];
    await tenancy.setPolicyInSlices(policy);
    this.announce();
    this.delegations.follow(tenancy.index.policy);
    if (earlier) this.policyChanges++;
    void newsOf(tenancy, policy, earlier).then((news) => {
      for (const happening of news) {
        if (happening.type === 'Warning') this.log.warn(happening.message);
        this.journal.tell(happening, this.isWriter());
      }
    });
  }

  rejected(): void {
    this.isPolicyGood = false;
    this.rejectedAt = new Date().toISOString();
    // A ConfigMap gets an Event with the faults from its source.
    this.journal.tell(
      { type: 'Warning', reason: 'PolicyRejected', message: 'A new policy was rejected.' },
      false,
    );
  }

  private add(name: string, informer: Informer): void {
    this.informers.set(name, informer);
    this.awaited.add(name);
    void informer.ready.then(() => this.awaited.delete(name));
  }

  private announce(): void {
    const { policy, discovery } = this.tenancy.index;
    this.apply(policy);
    if (discovery.isFull && !this.wasDiscoveryFull) {
      this.log.warn(
        { limit: MAX_DISCOVERED },
        'discover has found as many tenants as it may, and ignores further names; narrow its rules',
      );
    }
    this.wasDiscoveryFull = discovery.isFull;
  }
}
