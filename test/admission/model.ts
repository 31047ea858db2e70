import assert from 'node:assert/strict';
import { modelRequest } from '../../bench/simulator/model/model-requests.ts';
import { Simulation } from '../../bench/simulator/simulation.ts';

export const AUTO = { min: 4, max: 10_000 };
export const fixed = (seats) => ({ min: seats, max: seats });

export const tenant = (name, shares = 10, rest = {}) => ({
  name,
  shares,
  exempt: false,
  queuing: { queues: 64, handSize: 6, maxWaitMs: 60_000 },
  mode: 'enforce',
  rateLimits: [],
  limitsPerFlow: false,
  ...rest,
  limits: { seats: Infinity, queued: 2000, watches: 5000, streams: 200, ...rest.limits },
});

export const subTenant = (parent, name, shares = 10, rest = {}) =>
  tenant(`${parent.name}/${name}`, shares, { parent, mode: parent.mode, ...rest });

export const payer = (payingTenant, flow = 'user', rest = {}) => ({
  tenant: payingTenant,
  limitedBy: payingTenant,
  user: flow,
  flow,
  mayUseHeadroom: true,
  ...rest,
});

export function configure(admission, seats, tenants, rateLimits = []) {
  const byName = new Map(tenants.map((each) => [each.name, each]));
  admission.configure({ seats, rateLimits }, { tenantNamed: (name) => byName.get(name) });
}

/** The collection is 1,000 objects of 3 kB. */
export const request = (kind, changes = {}, namespace = 'ns') => ({
  ...modelRequest(kind, namespace, { objects: { count: 1000, bytes: 3000 }, webhookDelayMs: 100 }),
  ...changes,
});

export const simulation = (seats = AUTO, server = {}, seed = 1) =>
  new Simulation({ seed, seats, server });

/** Without a tenant the crowd bypasses the proxy. `what` is a kind, a request, or a function giving one. */
function crowd(
  pace,
  payingTenant,
  what,
  { user = 'user', users = 1, limitedBy = payingTenant, ...rest },
) {
  const constant = typeof what === 'string' ? request(what) : what;
  const payers = Array.from({ length: users }, (_, at) =>
    payer(payingTenant, `${user}-${at}`, { limitedBy }),
  );
  let turn = 0;
  const next = () => ({
    request: typeof what === 'function' ? what() : constant,
    payer: payingTenant && payers[turn++ % users],
  });
  return { pace, next, ...rest };
}

export const flood = (payingTenant, what, inFlight = 200, options = {}) =>
  crowd({ loop: 'closed', inFlight }, payingTenant, what, { users: 50, ...options });

export const steady = (payingTenant, what = 'get', perSecond = 50, options = {}) =>
  crowd({ loop: 'open', perSecond }, payingTenant, what, { user: 'quiet', ...options });

export const snapshot = (sim, name) => sim.admission.snapshots().find((s) => s.tenant === name);

/** Weighted max-min by water-filling, with none of the scheduler's code. Demands are parts of 1. */
export function maxMinShares(claims) {
  const shares = claims.map(() => undefined);
  for (;;) {
    const open = claims.map((_, at) => at).filter((at) => shares[at] === undefined);
    const left = 1 - shares.reduce((sum, share) => sum + (share ?? 0), 0);
    const level = left / open.reduce((sum, at) => sum + claims[at].weight, 0);
    const sated = open.filter((at) => (claims[at].demand ?? 1) <= level * claims[at].weight);
    if (sated.length === 0) return shares.map((share, at) => share ?? level * claims[at].weight);
    for (const at of sated) shares[at] = claims[at].demand ?? 1;
  }
}

export function assertShares(amounts, expected, points = 2) {
  const total = amounts.reduce((sum, amount) => sum + amount, 0);
  amounts.forEach((amount, at) => {
    const [won, owed] = [(100 * amount) / total, 100 * expected[at]];
    assert.ok(Math.abs(won - owed) <= points, `number ${at} won ${won}% and is owed ${owed}%`);
  });
}

export const atMost = (value, bound) => assert.ok(value <= bound, `${value} is above ${bound}`);
export const atLeast = (value, bound) => assert.ok(value >= bound, `${value} is below ${bound}`);

/** The work that each tenant causes over `spanMs`, or another of its totals. */
export function workOver(sim, names, spanMs, total = 'workSeconds') {
  const read = () => names.map((name) => snapshot(sim, name)?.[total] ?? 0);
  const before = read();
  sim.measure(0, spanMs);
  return read().map((after, at) => after - before[at]);
}

export const rateLimit = (rest) => ({
  verbs: [],
  apiGroups: [],
  resources: [],
  userAgents: [],
  per: 'tenant',
  qps: 1,
  burst: 1,
  ...rest,
});
