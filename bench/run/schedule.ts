import { loadsOf, type Scenario } from '../scenario/scenario.ts';
import { serverFlagsFor, type RunName, type TargetName } from '../targets/target-names.ts';

export interface Step {
  readonly scenario: Scenario;
  readonly target: RunName;
  readonly repeat: number;
}

/**
 * Each repeat goes through all scenarios, and starts one target later than the last. Within it, runs
 * that need other server flags go together, first or last, as each change of flags is a restart.
 */
export function schedule(
  scenarios: readonly Scenario[],
  targets: readonly TargetName[],
  repeats: number,
): Step[] {
  return Array.from({ length: repeats }, (_, at) => {
    // Spread over the whole list, so that a few repeats still give each target an early and a late turn.
    const shift = (at * Math.max(1, Math.round(targets.length / repeats))) % targets.length;
    const rotated = [...targets.slice(shift), ...targets.slice(0, shift)];
    const steps = scenarios.flatMap((scenario) => {
      const names = runsOf(scenario, rotated, at);
      return names.map((target) => ({ scenario, target, repeat: at + 1 }));
    });
    const flagsOf = (step: Step | undefined): string => String(step && serverFlagsFor(step.target));
    const goesFirst = (step: Step): boolean => flagsOf(step) === flagsOf(steps[0]);
    return [...steps.filter(goesFirst), ...steps.filter((step) => !goesFirst(step))];
  }).flat();
}

function runsOf(scenario: Scenario, targets: readonly TargetName[], turn: number): RunName[] {
  if (scenario.fleet) {
    if (!scenario.fleet.isCompared) return ['fleet'];
    return turn % 2 === 0 ? ['one-proxy', 'fleet'] : ['fleet', 'one-proxy'];
  }
  // The baseline leaves the server fresh, so ahead of a flood it needs no restart of its own.
  const at = targets.findIndex((target) => serverFlagsFor(target).length === 0);
  const names: readonly RunName[] = targets;
  return hasBaseline(scenario)
    ? names.toSpliced(at < 0 ? names.length : at, 0, 'idle')
    : [...names];
}

function hasBaseline(scenario: Scenario): boolean {
  const loads = loadsOf(scenario);
  return loads.some((load) => load.quiet) && loads.some((load) => !load.quiet);
}
