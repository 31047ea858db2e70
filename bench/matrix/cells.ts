import type { Discipline } from '../simulator/model/workers.ts';
import { seededRandom } from '../simulator/seeded-random.ts';

export const WORKERS = [2, 16, 64] as const;
export const ROUND_TRIPS_MS = [0, 20, 80] as const;
export const JITTERS_MS = [0, 20] as const;
export const COSTS = [5, 50, 500, 'tail'] as const;
export const KINDS = ['get', 'list', 'write'] as const;

/** A model server, and the requests that flood it. */
export interface Cell {
  readonly workers: number;
  readonly roundTripMs: number;
  readonly jitterMs: number;
  /** The milliseconds of one worker that a request takes. `tail` is log-normal. */
  readonly cost: number | 'tail';
  readonly kind: (typeof KINDS)[number];
  readonly discipline: Discipline;
  /** The round trip from the server to etcd. */
  readonly etcdMs: number;
}

/** Such as `64/80/20/tail/list`: workers, round trip, jitter, cost and kind. */
export function nameOf({ workers, roundTripMs, jitterMs, cost, kind }: Cell): string {
  return [workers, roundTripMs, jitterMs, cost, kind].join('/');
}

export function gridCells(discipline: Discipline = 'shared'): Cell[] {
  return WORKERS.flatMap((workers) =>
    ROUND_TRIPS_MS.flatMap((roundTripMs) =>
      JITTERS_MS.flatMap((jitterMs) =>
        COSTS.flatMap((cost) =>
          KINDS.map((kind) => ({
            workers,
            roundTripMs,
            jitterMs,
            cost,
            kind,
            discipline,
            etcdMs: 0,
          })),
        ),
      ),
    ),
  );
}

const MAX_ETCD_MS = 3;

/** Cells between those of the grid, which show whether a law was fitted to it. */
export function randomCells(
  count: number,
  seed: number,
  discipline: Discipline = 'shared',
): Cell[] {
  const random = seededRandom(seed);
  const upTo = (most: number): number => Math.round(most * random());
  const between = (least: number, most: number): number =>
    Math.round(least * (most / least) ** random());
  return Array.from({ length: count }, (_, at) => ({
    workers: between(2, 64),
    roundTripMs: upTo(80),
    jitterMs: upTo(20),
    cost: random() < 1 / COSTS.length ? 'tail' : between(5, 500),
    kind: KINDS[at % KINDS.length] ?? 'get',
    discipline,
    etcdMs: upTo(MAX_ETCD_MS),
  }));
}
