import type { Run } from '../run/results.ts';
import type { Load, Scenario, ScenarioTenant } from '../scenario/scenario.ts';
import { sum } from './statistics.ts';

export interface Contender {
  readonly name: string;
  readonly owedPercent: number;
  wonPercent(run: Run): number | undefined;
}

function floodsOf(tenant: ScenarioTenant): Load[] {
  return tenant.loads.filter((load) => load.pace.loop === 'closed' && !load.quiet && !load.bypass);
}

/**
 * The tenants that take all they can get. Replies measure their shares only if all of them send the
 * same requests; otherwise there are none to report.
 */
export function contendersOf(scenario: Scenario): Contender[] {
  const tenants = scenario.tenants.filter((tenant) => floodsOf(tenant).length > 0);
  const floods = tenants.flatMap(floodsOf);
  const habits = new Set(floods.map((load) => JSON.stringify([load.mix, load.readBytesPerSecond])));
  if (tenants.length < 2 || habits.size > 1) return [];

  const weightOf = ({ shares, copies }: ScenarioTenant): number => shares * copies;
  const completed = (loads: Load[], run: Run): number =>
    sum(loads.map((load) => run.loads[load.name]?.completed ?? 0));
  return tenants.map((tenant) => ({
    name: tenant.name,
    owedPercent: (100 * weightOf(tenant)) / sum(tenants.map(weightOf)),
    wonPercent(run) {
      const total = completed(floods, run);
      return total > 0 ? (100 * completed(floodsOf(tenant), run)) / total : undefined;
    },
  }));
}
