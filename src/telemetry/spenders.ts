import { rounded, SEAT_MS_PER_REQUEST } from './tenant-activity.ts';

export const BOARDS = ['users', 'userAgents', 'requestKinds'] as const;
export type BoardName = (typeof BOARDS)[number];

export interface Spender {
  readonly name: string;
  usedSeats: number;
  requestsPerSecond: number;
  refusedPerSecond: number;
}

export type Spenders = Record<BoardName, Spender[]>;

export function mapBoards<T>(make: (board: BoardName) => T): Record<BoardName, T> {
  return {
    users: make('users'),
    userAgents: make('userAgents'),
    requestKinds: make('requestKinds'),
  };
}

/** Adds up the entries of each name, and puts the costliest first. */
export function rankSpenders(entries: readonly Spender[]): Spender[] {
  const byName = new Map<string, Spender>();
  for (const { name, usedSeats, requestsPerSecond, refusedPerSecond } of entries) {
    const sum = byName.get(name);
    byName.set(name, {
      name,
      usedSeats: rounded(usedSeats + (sum?.usedSeats ?? 0)),
      requestsPerSecond: rounded(requestsPerSecond + (sum?.requestsPerSecond ?? 0)),
      refusedPerSecond: rounded(refusedPerSecond + (sum?.refusedPerSecond ?? 0)),
    });
  }
  const workOf = ({ usedSeats, requestsPerSecond, refusedPerSecond }: Spender): number =>
    usedSeats * 1000 + (requestsPerSecond + refusedPerSecond) * SEAT_MS_PER_REQUEST;
  return [...byName.values()].sort((a, b) => workOf(b) - workOf(a));
}
