import { BUILT_IN_POLICY } from '../../../src/policy/complete-policy.ts';
import type { Tenant } from '../../../src/policy/tenant.ts';
import { sumOf } from '../../../src/replicas/allocation/max-min.ts';
import { modelRequest } from '../model/model-requests.ts';
import type { Observations } from '../simulation.ts';
import { GroupSimulation, type Member, type Traffic } from './group-simulation.ts';

/** These tenants try for more than their share, with many clients at each of several replicas. */
const SPREAD = { tenants: 10, replicas: 3, clients: 10, shares: 1000 };
const SMALL_GET = { objects: { count: 1, bytes: 3000 }, webhookDelayMs: 0 };
const ALLOCATION: Omit<Tenant, 'name' | 'shares'> = {
  parent: undefined,
  exempt: false,
  mode: 'enforce',
  queuing: { queues: 64, handSize: 6, maxWaitMs: 60_000 },
  limits: { seats: Infinity, queued: 2000, watches: 5000, streams: 200 },
  rateLimits: [],
  limitsPerFlow: false,
};

export interface LargeGroupOptions {
  readonly replicas: number;
  readonly tenants: number;
  readonly warmUpMs: number;
  readonly durationMs: number;
}

export interface LargeGroupResult {
  readonly responsesPerSecond: number;
  /** The part of all responses that went to other replicas than those whose tenants were owed them. */
  readonly misplacedPart: number;
  /** What the tenants that use several replicas got, over what they are owed. */
  readonly spreadRatio: number;
  readonly traffic: Traffic;
  readonly idleTraffic: Traffic;
}

/**
 * Every tenant always has a request waiting. Later replicas have more tenants, and with three times
 * the shares, so that neither an even split of the seats nor one by demand is right.
 */
export function simulateLargeGroup(options: LargeGroupOptions): LargeGroupResult {
  const { replicas, tenants, warmUpMs, durationMs } = options;
  const group = new GroupSimulation(replicas, { seed: 1, seats: BUILT_IN_POLICY.seats });
  group.measure(0, durationMs);
  const idleTraffic = structuredClone(group.traffic);

  const request = modelRequest('get', 'default', SMALL_GET);
  const flood = (member: Member, tenant: Tenant, inFlight: number): Observations => {
    const payer = { tenant, limitedBy: tenant, user: 'user', flow: 'user', mayUseHeadroom: true };
    return group.add(member, {
      pace: { loop: 'closed', inFlight },
      next: () => ({ request, payer }),
    });
  };
  const crowds = group.members.map((member) => ({ member, shares: 0, seen: [] as Observations[] }));
  const spread = { shares: 0, seen: [] as Observations[] };
  for (let index = 0; index < tenants; index++) {
    const shares = index < SPREAD.tenants ? SPREAD.shares : index < tenants / 2 ? 10 : 30;
    const tenant = { ...ALLOCATION, name: `tenant-${index}`, shares };
    const crowd = crowds[Math.floor(replicas * (index / tenants) ** 0.75)];
    if (index < SPREAD.tenants) {
      spread.shares += shares;
      for (const member of group.members.slice(-SPREAD.replicas))
        spread.seen.push(flood(member, tenant, SPREAD.clients));
    } else if (crowd !== undefined) {
      crowd.shares += shares;
      crowd.seen.push(flood(crowd.member, tenant, 1));
    }
  }
  group.measure(warmUpMs, durationMs);

  const responsesOf = ({ seen }: typeof spread): number =>
    sumOf(seen, ({ latenciesMs }) => latenciesMs.length);
  const responses = sumOf([...crowds, spread], responsesOf);
  const responsesPerShare = responses / sumOf([...crowds, spread], ({ shares }) => shares);
  const excessOf = (crowd: typeof spread): number =>
    Math.max(0, responsesOf(crowd) - crowd.shares * responsesPerShare);
  return {
    responsesPerSecond: (1000 * responses) / durationMs,
    misplacedPart: sumOf(crowds, excessOf) / responses,
    spreadRatio: responsesOf(spread) / (spread.shares * responsesPerShare),
    traffic: group.traffic,
    idleTraffic,
  };
}
