import type { Registry } from 'prom-client';
import type { ApiClient } from '../kube-client/api-client.ts';
import type { Informer } from '../kube-client/reflector.ts';
import { followNamespaces, type NamespaceListener } from '../kube-client/namespaces.ts';
import { followPolicyConfigMap } from '../policy/sources/configmap.ts';
import { Delegations } from '../policy/sources/delegations.ts';
import { followPolicyFile } from '../policy/sources/file.ts';
import type { Policy } from '../policy/policy.ts';
import type { Log } from '../telemetry/log.ts';
import { addMetric } from '../telemetry/metrics.ts';
import { MAX_DISCOVERED } from '../tenancy/discovery/discovery.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';

type SourceName = 'policy' | 'namespaces';

/** Namespaces may change by the thousand, and the other parts need hear of that only once. */
const REGISTRY_DELAY_MS = 250;
const SWEEP_INTERVAL_MS = 5 * 60_000;

export interface PolicyFlags {
  readonly policy?: string;
  readonly policyConfigmap?: string;
}

/** What the proxy keeps in step with. It is ready once each has spoken, and stays so. */
export class Sources {
  isPolicyGood = true;
  readonly informers = new Map<SourceName, Informer>();
  readonly awaited = new Set<SourceName>();
  private tenancy: Tenancy | undefined;
  private delegations: Delegations | undefined;
  private wasDiscoveryFull = false;

  constructor(
    private readonly api: ApiClient,
    private readonly log: Log,
  ) {}

  /** Keeps `tenancy` current. Calls `changed` after each new policy, and when tenants come or go. */
  async followTenants(
    flags: PolicyFlags,
    tenancy: Tenancy,
    changed: (policy: Policy) => void,
  ): Promise<void> {
    this.tenancy = tenancy;
    const delegations = (this.delegations = new Delegations(this.api, tenancy, this.log));
    let timer: NodeJS.Timeout | undefined;
    tenancy.onRegistryChange = () => {
      timer ??= setTimeout(() => {
        timer = undefined;
        changed(tenancy.index.policy);
        this.noteRoom(tenancy);
      }, REGISTRY_DELAY_MS);
    };
    setInterval(() => tenancy.sweep(), SWEEP_INTERVAL_MS).unref();

    await this.followPolicy(flags, async (policy) => {
      await tenancy.setPolicyInSlices(policy);
      changed(tenancy.index.policy);
      delegations.follow(tenancy.index.policy);
      this.noteRoom(tenancy);
    });
  }

  followNamespaces(listener: NamespaceListener): void {
    this.add('namespaces', followNamespaces(this.api, listener, this.log));
  }

  addMetricsTo(registry: Registry): void {
    addMetric(
      registry,
      'gauge',
      'tenants',
      'Tenants and sub-tenants in force, discovered ones included.',
      () => this.tenancy?.tenantCount ?? 0,
    );
    addMetric(
      registry,
      'gauge',
      'tenant_policy_last_reload_successful',
      "Whether what a tenant's tenantsFrom ConfigMap holds now is in force.",
      () =>
        Array.from(this.delegations?.byTenant ?? [], ([tenant, { isGood }]) => ({
          labels: { tenant },
          value: Number(isGood),
        })),
    );
  }

  async ready(): Promise<void> {
    await Promise.all([...this.informers.values()].map(({ ready }) => ready));
  }

  private async followPolicy(
    flags: PolicyFlags,
    apply: (policy: Policy) => unknown,
  ): Promise<void> {
    const { api, log } = this;
    const listener = {
      changed: (policy: Policy): unknown => {
        this.isPolicyGood = true;
        return apply(policy);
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

  private add(name: SourceName, informer: Informer): void {
    this.informers.set(name, informer);
    this.awaited.add(name);
    void informer.ready.then(() => this.awaited.delete(name));
  }

  private noteRoom(tenancy: Tenancy): void {
    const { isFull } = tenancy.index.discovery;
    if (isFull && !this.wasDiscoveryFull) {
      this.log.warn(
        { limit: MAX_DISCOVERED },
        'discover has found as many tenants as it may, and ignores further names; narrow its rules',
      );
    }
    this.wasDiscoveryFull = isFull;
  }
}
