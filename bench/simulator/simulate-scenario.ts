import type { UserInfo } from '../../src/kube/user-info.ts';
import type { Policy } from '../../src/policy/policy.ts';
import { Tenancy } from '../../src/tenancy/tenancy.ts';
import { tenantNames, type Load, type Scenario } from '../scenario/scenario.ts';
import { modelRequest } from './model/model-requests.ts';
import { Simulation, TWO_CORE_SERVER, type ClientGroup, type Observations } from './simulation.ts';

/** The model's responses are plain, while a real reader's rate is of compressed bytes. */
const FIXTURE_GZIP_RATIO = 7.5;

export interface LoadResult {
  readonly load: string;
  /** The tenants that paid for it; none if it went straight to the server. */
  readonly payers: readonly string[];
  readonly perSecond: number;
  readonly cpuPercent: number;
  readonly p50Ms: number;
  readonly p99Ms: number;
  readonly refused: number;
  /** Let through by observe mode. */
  readonly wouldRefuse: number;
}

export interface ScenarioSimulation {
  readonly scenario: Scenario;
  readonly policy: Policy;
  readonly isProxied: boolean;
  readonly cores: number;
  readonly seed: number;
}

/** As in the harness, each identity is a service account in the namespace named as its tenant. */
export function serviceAccount(namespace: string, name: string): UserInfo {
  return {
    username: `system:serviceaccount:${namespace}:${name}`,
    uid: '',
    groups: [
      'system:serviceaccounts',
      `system:serviceaccounts:${namespace}`,
      'system:authenticated',
    ],
    extra: {},
  };
}

export function simulateScenario(options: ScenarioSimulation): LoadResult[] {
  const { scenario, policy, isProxied, cores, seed } = options;
  const etcdNetworkMs = TWO_CORE_SERVER.etcdNetworkMs + scenario.etcdDelayMs;
  const simulation = new Simulation({
    seed,
    seats: policy.seats,
    server: { cores, etcdNetworkMs, networkMs: TWO_CORE_SERVER.networkMs + scenario.distanceMs },
  });
  const tenancy = new Tenancy(() => simulation.clock.nowMs());
  tenancy.setPolicy(policy);
  for (const name of scenario.tenants.flatMap(tenantNames)) tenancy.setNamespace(name, {});
  simulation.admission.configure(policy, tenancy);

  const crowdOf = (load: Load, namespace: string, payers: Set<string>): ClientGroup => {
    const users = Array.from({ length: load.identities }, (_, at) =>
      serviceAccount(namespace, `${load.name}-${at}`),
    );
    const parts = load.mix.map(({ kind, weight }) => ({
      weight,
      request: modelRequest(kind, namespace, scenario),
    }));
    const allWeights = parts.reduce((sum, { weight }) => sum + weight, 0);
    let turn = 0;
    const next: ClientGroup['next'] = () => {
      let drawn = simulation.random() * allWeights;
      const part = parts.find(({ weight }) => (drawn -= weight) < 0) ?? parts[0];
      const user = users[turn++ % users.length];
      if (!part || !user) throw new RangeError('a load has requests and identities');
      const { request } = part;
      if (!isProxied || load.bypass) return { request, payer: undefined };
      const payer = tenancy.payerFor(user, undefined, request.info);
      // The model server allows everything.
      tenancy.noteAnswer(user, undefined, request.info, 200);
      payers.add(payer.tenant.name);
      return { request, payer };
    };
    const readBytesPerSecond =
      load.readBytesPerSecond && load.readBytesPerSecond * (scenario.gzip ? FIXTURE_GZIP_RATIO : 1);
    return { pace: load.pace, readBytesPerSecond, next };
  };

  const started = scenario.tenants.flatMap((tenant) =>
    tenant.loads.map((load) => {
      const payers = new Set<string>();
      const [first, ...copies] = tenantNames(tenant).map((name) => crowdOf(load, name, payers));
      if (!first) throw new RangeError('a tenant has at least one copy');
      const experience = simulation.add(first);
      for (const crowd of copies) simulation.add(crowd, experience);
      return { load, payers, experience };
    }),
  );
  simulation.measure(scenario.warmUpMs, scenario.durationMs);

  const allCpuMs = started.reduce((sum, { experience }) => sum + experience.cpuMs, 0);
  const figuresOf = (experience: Observations): Omit<LoadResult, 'load' | 'payers'> => ({
    perSecond: (1000 * experience.latenciesMs.length) / scenario.durationMs,
    cpuPercent: (100 * experience.cpuMs) / allCpuMs,
    p50Ms: experience.percentileMs(0.5),
    p99Ms: experience.percentileMs(0.99),
    refused: experience.refused,
    wouldRefuse: experience.wouldRefuse,
  });
  return started.map(({ load, payers, experience }) => ({
    load: load.name,
    payers: [...payers],
    ...figuresOf(experience),
  }));
}
