import type { Load, Scenario } from '../scenario/scenario.ts';
import { isProxy, type TargetName } from '../targets/target-names.ts';

const PLAIN = { identities: 1, quiet: false, bypass: false, readBytesPerSecond: undefined };
const LOADS: readonly Load[] = [
  {
    ...PLAIN,
    name: 'small',
    pace: { loop: 'closed', inFlight: 8 },
    mix: [
      { kind: 'get', weight: 19 },
      { kind: 'write', weight: 1 },
    ],
  },
  {
    ...PLAIN,
    name: 'large',
    pace: { loop: 'open', perSecond: 1 },
    mix: [{ kind: 'cached-list', weight: 1 }],
  },
];

/**
 * Node takes thousands of requests to compile a proxy's hot code, which a proxy in service has long
 * done. This load sees to that, as a tenant that no scenario has. Undefined if none is wanted.
 */
export function primingScenario(test: {
  readonly scenarios: readonly Scenario[];
  readonly targets: readonly TargetName[];
  readonly primingMs: number;
}): Scenario | undefined {
  const first = test.scenarios.find(
    ({ fleet, directTraffic }) => !fleet && directTraffic !== 'confine',
  );
  if (!first || test.primingMs === 0 || !test.targets.some(isProxy)) return undefined;
  return {
    ...first,
    warmUpMs: 0,
    durationMs: test.primingMs,
    tenants: [{ name: 'evenkeel-primer', shares: 10, copies: 1, loads: LOADS }],
  };
}
