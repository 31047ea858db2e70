import { UserError } from '../../src/util/errors.ts';
import type { Discipline } from '../simulator/model/workers.ts';
import { COSTS, JITTERS_MS, KINDS, nameOf, ROUND_TRIPS_MS, WORKERS, type Cell } from './cells.ts';

const MAX_WORKERS = 256;
const MAX_MS = 1000;

export const CELL_SYNTAX = `A cell is WORKERS/ROUND-TRIP/JITTER/COST/KIND[/ETCD], such as 64/80/0/5/get:
  WORKERS                   a whole number from 1 to ${MAX_WORKERS}
  ROUND-TRIP, JITTER, ETCD  0 to ${MAX_MS} ms
  COST                      1 to ${MAX_MS} ms, or tail
  KIND                      ${KINDS.join(', ')}
A * stands for each of the grid's values; quote it for the shell.`;

/** With the distance to etcd if there is one, so that a random cell can be run again by name. */
export function fullNameOf(cell: Cell): string {
  return cell.etcdMs > 0 ? `${nameOf(cell)}/${cell.etcdMs}` : nameOf(cell);
}

/** The cells that the names stand for, each once. */
export function cellsNamed(names: readonly string[], discipline: Discipline): Cell[] {
  const cells = names.flatMap((name) => expand(name, discipline));
  return [...new Map(cells.map((cell) => [fullNameOf(cell), cell])).values()];
}

function expand(name: string, discipline: Discipline): Cell[] {
  const parts = name.split('/');
  const fault = (problem: string): UserError =>
    new UserError(`"${name}" is not a cell: ${problem}.\n${CELL_SYNTAX}`);
  if (parts.length < 5 || parts.length > 6) throw fault('it needs five parts, or six');

  function valuesAt<T>(
    at: number,
    title: string,
    ofGrid: readonly T[],
    read: (text: string) => T | undefined,
  ): readonly T[] {
    const text = parts[at] ?? '*';
    if (text === '*') return ofGrid;
    const value = read(text);
    if (value === undefined) throw fault(`${title} cannot be "${text}"`);
    return [value];
  }
  const readMs = (text: string): number | undefined => numberWithin(text, 0, MAX_MS);
  const allWorkers = valuesAt<number>(0, 'WORKERS', WORKERS, (text) =>
    text.includes('.') ? undefined : numberWithin(text, 1, MAX_WORKERS),
  );
  const roundTripsMs = valuesAt<number>(1, 'ROUND-TRIP', ROUND_TRIPS_MS, readMs);
  const jittersMs = valuesAt<number>(2, 'JITTER', JITTERS_MS, readMs);
  const costs = valuesAt<Cell['cost']>(3, 'COST', COSTS, (text) =>
    text === 'tail' ? text : numberWithin(text, 1, MAX_MS),
  );
  const kinds = valuesAt(4, 'KIND', KINDS, (text) => KINDS.find((kind) => kind === text));
  const [etcdMs = 0] = valuesAt<number>(5, 'ETCD', [0], readMs);

  return allWorkers.flatMap((workers) =>
    roundTripsMs.flatMap((roundTripMs) =>
      jittersMs.flatMap((jitterMs) =>
        costs.flatMap((cost) =>
          kinds.map((kind) => ({ workers, roundTripMs, jitterMs, cost, kind, discipline, etcdMs })),
        ),
      ),
    ),
  );
}

function numberWithin(text: string, least: number, most: number): number | undefined {
  const value = /^\d+(\.\d+)?$/.test(text) ? Number(text) : NaN;
  return value >= least && value <= most ? value : undefined;
}
