import { LRUCache } from 'lru-cache';
import { mean } from '../../concurrency/law/sample.ts';
import { DEFAULT_TENANT } from '../../policy/policy.ts';
import type { DirectUser } from '../../telemetry/activity/direct-view.ts';
import { rounded } from '../../telemetry/activity/tenant-activity.ts';
import type { Attribution, Attributor } from './attribution.ts';
import type { DumpRow } from './dump.ts';

/** As for the other figures of `top`. */
const WINDOW_MS = 15_000;
const MAX_USERS = 5000;
const USERS_KEPT_MS = 24 * 3_600_000;
const KINDS_KEPT = 5;

/** One user's requests in one sample. */
export interface UserLoad extends Attribution {
  readonly user: string;
  readonly rows: readonly DumpRow[];
  /** From 0 to 1: the part of them that no replica can have sent. */
  readonly directPart: number;
}

/**
 * Seats alone would blame a victim, whose small requests pile up in a slow server. So they are divided
 * by the slowdown, and those of a large request, as for a routed one, by the number of its like.
 */
export function workSeatsOf(
  { seats, isList }: DumpRow,
  allSeats: number,
  slowdown: number,
): number {
  const isLarge = seats > 1 || isList;
  return seats === 0 ? 0 : seats / (isLarge ? Math.min(slowdown, allSeats / seats) : slowdown);
}

/** The direct work of one sample that stands for so many seconds, by user and kind of request. */
export function* directWorkIn(
  loads: readonly UserLoad[],
  slowdown: number,
  seconds: number,
): Generator<[who: { tenant: string; user: string; kind: string }, workSeconds: number]> {
  const allSeats = seatsOf(loads.flatMap(({ rows }) => rows));
  for (const { user, tenant, rows, directPart } of loads) {
    for (const row of directPart > 0 ? rows : []) {
      const workSeconds = directPart * seconds * workSeatsOf(row, allSeats, Math.max(1, slowdown));
      if (workSeconds > 0) yield [{ tenant: tenant.name, user, kind: row.kind }, workSeconds];
    }
  }
}

export function seatsOf(rows: readonly DumpRow[]): number {
  return rows.reduce((sum, { seats }) => sum + seats, 0);
}

/** `routedRequests` gives the most requests of a user's that the replicas may have had in the servers. */
export function loadsOf(
  rows: readonly DumpRow[],
  attributor: Attributor,
  routedRequests: (user: string) => number,
): UserLoad[] {
  const byUser = new Map<string, [DumpRow, ...DumpRow[]]>();
  for (const row of rows) {
    if (byUser.get(row.user)?.push(row) === undefined) byUser.set(row.user, [row]);
  }
  return Array.from(byUser, ([user, own]) => ({
    ...attributor.attribute(own[0]),
    user,
    rows: own,
    directPart: Math.max(0, 1 - routedRequests(user) / own.length),
  }));
}

interface Sighting {
  readonly tenant: string;
  readonly isGuess: boolean;
  readonly requestKinds: readonly string[];
  readonly lastSeen: string;
}

/** Who goes direct: their seats in the last seconds, and their names for a day. */
export class DirectUsage {
  private samples: {
    readonly atMs: number;
    readonly seats: number;
    readonly directSeats: ReadonlyMap<string, number>;
  }[] = [];
  private readonly sightings = new LRUCache<string, Sighting>({
    maxSize: MAX_USERS,
    sizeCalculation: () => 1,
    ttl: USERS_KEPT_MS,
  });

  add(loads: readonly UserLoad[], nowMs: number): void {
    const directSeats = new Map<string, number>();
    for (const { user, tenant, guess, rows, directPart } of loads) {
      if (directPart === 0) continue;
      // A slice of the dump would keep the whole of it alive.
      const [name, ...kinds] = structuredClone([user, ...new Set(rows.map(({ kind }) => kind))]);
      const earlier = this.sightings.get(name)?.requestKinds ?? [];
      directSeats.set(name, directPart * seatsOf(rows));
      this.sightings.set(name, {
        tenant: guess ?? tenant.name,
        isGuess: guess !== undefined,
        requestKinds: [...new Set([...kinds, ...earlier])].filter(Boolean).slice(0, KINDS_KEPT),
        lastSeen: new Date().toISOString(),
      });
    }
    const seats = seatsOf(loads.flatMap(({ rows }) => rows));
    this.samples = [...this.recent(nowMs), { atMs: nowMs, seats, directSeats }];
  }

  /** Busiest first, and then the latest. */
  users(nowMs: number): (Sighting & Pick<DirectUser, 'user' | 'directSeats'>)[] {
    const samples = this.recent(nowMs);
    const meanOf = (user: string): number =>
      mean(samples.map(({ directSeats }) => directSeats.get(user) ?? 0));
    return Array.from(this.sightings, ([user, sighting]) => ({
      user,
      directSeats: rounded(meanOf(user)),
      ...sighting,
    })).sort((a, b) => b.directSeats - a.directSeats);
  }

  seatsByTenant(nowMs: number): Map<string, number> {
    const samples = this.recent(nowMs);
    const byTenant = new Map<string, number>();
    for (const [user, seats] of samples.flatMap(({ directSeats }) => [...directSeats])) {
      const tenant = this.sightings.peek(user)?.tenant ?? DEFAULT_TENANT;
      byTenant.set(tenant, (byTenant.get(tenant) ?? 0) + seats / samples.length);
    }
    return byTenant;
  }

  /** Of all the seats that were seen. Undefined if there were none. */
  routedRatio(nowMs: number): number | undefined {
    const seats = mean(this.recent(nowMs).map((sample) => sample.seats));
    const direct = [...this.seatsByTenant(nowMs).values()].reduce((sum, more) => sum + more, 0);
    return seats === 0 ? undefined : rounded(Math.max(0, 1 - direct / seats));
  }

  private recent(nowMs: number): typeof this.samples {
    return this.samples.filter(({ atMs }) => nowMs - atMs < WINDOW_MS);
  }
}
