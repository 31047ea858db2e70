import type { Run } from '../run/results.ts';
import {
  holdsWatches,
  type Load,
  type Scenario,
  type ScenarioTenant,
} from '../scenario/scenario.ts';
import { sum } from './statistics.ts';

export interface FloodingTenant {
  readonly name: string;
  readonly owedPercent: number;
  /** Over the whole run, or in the slices of its timeline from `from` up to `to`. */
  wonPercent(run: Run, from?: number, to?: number): number | undefined;
}

function floodsOf(tenant: ScenarioTenant): Load[] {
  return tenant.loads.filter(
    (load) => load.pace.loop === 'closed' && !load.quiet && !load.bypass && !holdsWatches(load),
  );
}

/**
 * The tenants that take all they can get. Responses measure their shares only if all of them send the
 * same requests; otherwise there are none to report.
 */
export function contendersOf(scenario: Scenario): FloodingTenant[] {
  const tenants = scenario.tenants.filter((tenant) => floodsOf(tenant).length > 0);
  const floods = tenants.flatMap(floodsOf);
  const habits = new Set(floods.map((load) => JSON.stringify([load.mix, load.readBytesPerSecond])));
  if (tenants.length < 2 || habits.size > 1) return [];

  const weightOf = ({ shares, copies }: ScenarioTenant): number => shares * copies;
  return tenants.map((tenant) => ({
    name: tenant.name,
    owedPercent: (100 * weightOf(tenant)) / sum(tenants.map(weightOf)),
    wonPercent(run, from, to) {
      const completed = (loads: Load[]): number =>
        sum(loads.flatMap(({ name }) => run.loads[name]?.timeline.completed.slice(from, to) ?? []));
      const total = completed(floods);
      return total > 0 ? (100 * completed(floodsOf(tenant))) / total : undefined;
    },
  }));
}
