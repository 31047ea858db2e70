import type { Run } from '../run/results.ts';
import { RUN_TITLES, type RunName } from '../targets/target-names.ts';

/** A row of a scenario's table, and how to get its value from one run. */
export interface Figure {
  readonly id: string;
  readonly label: string;
  /** `peers` are the runs of the same repeat. */
  readonly of: (run: Run, peers: readonly Run[]) => number | undefined;
  readonly isLowerBound?: (run: Run) => boolean;
  readonly hiddenIfZero?: boolean;
}

/** A figure as a percentage of what another target had in the same repeat. */
export function percentOf(target: RunName, figure: Figure, id: string, subject: string): Figure {
  const { of, isLowerBound } = figure;
  return {
    id,
    label: `${subject}% of ${RUN_TITLES[target]}`,
    isLowerBound,
    of(run, peers) {
      const other = peers.find((peer) => peer.target === target);
      // One lower bound over another says nothing.
      if (!other || (isLowerBound?.(run) && isLowerBound(other))) return undefined;
      return ratio(of(run, peers), of(other, peers), 100);
    },
  };
}

export function ratio(
  part: number | undefined,
  whole: number | undefined,
  scale: number,
): number | undefined {
  return part === undefined || !whole ? undefined : (scale * part) / whole;
}
