import { rounded, SEAT_MS_PER_REQUEST, sumOfWork } from './tenant-activity.ts';

export const RANKINGS = ['users', 'userAgents', 'requestKinds', 'pods'] as const;
export type RankingName = (typeof RANKINGS)[number];

export interface Consumer {
  readonly name: string;
  usedSeats: number;
  /** Absent if a replica that was asked does not report it. */
  workSeats?: number;
  requestsPerSecond: number;
  refusedPerSecond: number;
}

/** Version 0.1.0 has no `pods`. */
export type Consumers = Partial<Record<RankingName, Consumer[]>>;

export function mapRankings<T>(make: (ranking: RankingName) => T): Record<RankingName, T> {
  return {
    users: make('users'),
    userAgents: make('userAgents'),
    requestKinds: make('requestKinds'),
    pods: make('pods'),
  };
}

/** Adds up the entries of each name, and puts the costliest first. */
export function rankConsumers(entries: readonly Consumer[]): Consumer[] {
  const byName = new Map<string, Consumer>();
  for (const { name, usedSeats, workSeats, requestsPerSecond, refusedPerSecond } of entries) {
    const sum = byName.get(name);
    byName.set(name, {
      name,
      usedSeats: rounded(usedSeats + (sum?.usedSeats ?? 0)),
      workSeats: sumOfWork(sum ? sum.workSeats : 0, workSeats),
      requestsPerSecond: rounded(requestsPerSecond + (sum?.requestsPerSecond ?? 0)),
      refusedPerSecond: rounded(refusedPerSecond + (sum?.refusedPerSecond ?? 0)),
    });
  }
  const isWorkKnown = entries.every(({ workSeats }) => workSeats !== undefined);
  const workOf = ({
    usedSeats,
    workSeats = 0,
    requestsPerSecond,
    refusedPerSecond,
  }: Consumer): number =>
    (isWorkKnown ? workSeats : usedSeats) * 1000 +
    (requestsPerSecond + refusedPerSecond) * SEAT_MS_PER_REQUEST;
  return [...byName.values()].sort((a, b) => workOf(b) - workOf(a));
}
