export const TARGET_NAMES = [
  'direct',
  'apf-per-tenant',
  'apf-40-seats',
  'http-proxy',
  'evenkeel',
] as const;
/** `baseline` is another build of Evenkeel. */
export type TargetName = (typeof TARGET_NAMES)[number] | 'baseline';

/** What a scenario with a fleet runs against, in place of those. */
export const FLEET_NAMES = ['one-proxy', 'fleet'] as const;
export type FleetName = (typeof FLEET_NAMES)[number];

/** `idle` is the quiet clients alone, straight to the server. */
export type RunName = TargetName | FleetName | 'idle';

export const RUN_TITLES: Record<RunName, string> = {
  idle: 'No flood',
  direct: 'APF as shipped',
  'apf-per-tenant': 'APF per tenant',
  'apf-40-seats': 'APF per tenant, 40 seats',
  'http-proxy': 'http-proxy',
  evenkeel: 'Evenkeel',
  baseline: 'Baseline',
  'one-proxy': 'Single proxy',
  fleet: 'Fleet',
};

export function serverFlagsFor(name: RunName): string[] {
  if (name !== 'apf-40-seats') return [];
  return ['--max-requests-inflight=27', '--max-mutating-requests-inflight=13'];
}

export function isProxy(name: RunName): name is 'http-proxy' | 'evenkeel' | 'baseline' {
  return name === 'http-proxy' || name === 'evenkeel' || name === 'baseline';
}
