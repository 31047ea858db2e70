import { mean } from '../../concurrency/law/sample.ts';
import type { DumpRow } from '../sampling/dump.ts';
import { seatsOf, type UserLoad } from '../sampling/usage.ts';
import {
  allAccountsIn,
  covers,
  homeOf,
  NO_CONFINEMENT,
  withinLimit,
  type Confined,
  type Confinement,
} from './confined.ts';
import { culpritsIn } from './culprits.ts';
import { FloodTracker } from './flood-tracker.ts';
import type { Latency } from './latency-meter.ts';

/**
 * Decides whom to confine and how narrowly. It does no I/O. The level follows the seat limit's law:
 *
 *   size ← size × (target ÷ slowdown) ^ ½,   target = 1.5 × targetSlowdown × floor
 *
 * That is half way to overload, which begins at twice `targetSlowdown`.  It leans to throughput, as the level
 * holds callers who have not chosen the proxy.
 */

const TARGET_MULTIPLE = 1.5;
const OVERLOAD_MULTIPLE = 2;
/** A shorter overload passes by itself before a confinement could help. */
const OVERLOAD_MS = 3000;
/** Even an overloaded server answers some probes at once. */
const OVERLOADED_PART = 3 / 4;

/** If the narrowest level has not halved the harm by then, the cause lies elsewhere. */
export const IN_VAIN_AFTER_MS = 30_000;
const STEP_MS = 1500;
const MAX_SIZE = 100;
/** Each change of size makes every API server work its priority levels out again. */
const LEAST_STEP = 1.15;
/** With so many of a namespace's service accounts confined, the tenant can surely make more. */
const ACCOUNTS_FOR_ALL = 3;

export interface LoadSample {
  readonly nowMs: number;
  readonly loads: readonly UserLoad[];
  /** Of a small request at the slowest server. */
  readonly latency: Latency;
  readonly targetSlowdown: number;
}

export interface JudgeContext {
  readonly level: string;
  /** Whether the policy still lets this be confined. */
  mayStay(confined: Confined): boolean;
  mayConfineAllAccounts(namespace: string, party: string): boolean;
}

export class Judge {
  /** Whether the server is slow enough to be sampled more often. */
  isAlert = false;
  /** The fewest latest samples that span `OVERLOAD_MS`. */
  private window: LoadSample[] = [];
  private sinceStep: LoadSample[] = [];
  private readonly floods: FloodTracker;
  /** The slowdown that confining could not remove. */
  private floor = 1;
  /** The latest confinement, and what the others suffered before it. */
  private trial:
    { readonly atMs: number; readonly latencyMs: number; readonly waiting: number } | undefined;

  constructor(private readonly context: JudgeContext) {
    this.floods = new FloodTracker(context.level);
  }

  /** `before` holds only those who are confined for their load. */
  next(before: Confinement, seen: LoadSample): Confinement {
    const target = TARGET_MULTIPLE * seen.targetSlowdown * this.floor;
    const overloadedAbove = OVERLOAD_MULTIPLE * seen.targetSlowdown * this.floor;
    const window = (this.window = [...this.window, seen].filter(
      (_, at, all) => seen.nowMs - (all[at + 1]?.nowMs ?? Infinity) < OVERLOAD_MS,
    ));

    const isLasting = seen.nowMs - (window[0]?.nowMs ?? Infinity) >= OVERLOAD_MS;
    const overloaded = window.filter(
      (each) => each.latency.slowdown > overloadedAbove || this.queuesOthers(each),
    );
    const isOverloaded = isLasting && overloaded.length >= OVERLOADED_PART * window.length;
    this.isAlert =
      overloaded.length > 0 || seen.latency.slowdown > seen.targetSlowdown * this.floor;
    const kept = this.withoutEnded(before.confined, seen);
    const confined = isOverloaded ? this.withCulprits(kept, seen) : kept;
    this.sinceStep.push(seen);
    if (seen.nowMs - (this.sinceStep[0]?.nowMs ?? 0) < STEP_MS) return { ...before, confined };

    const recent = this.sinceStep.splice(0);
    const slowdown = mean(recent.map(({ latency }) => latency.slowdown));
    this.floor = Math.max(1, Math.min(this.floor, slowdown));
    if (before.size === 1 && this.isInVain(recent, confined, seen.nowMs) && slowdown > target) {
      this.floor = slowdown;
      return NO_CONFINEMENT;
    }
    const isFull = this.floods.isLevelFull(seen.loads);
    const step = Math.max(1 / 2, Math.min(isFull ? 2 : 1, Math.sqrt(target / slowdown)));
    const isLargeEnough = Math.max(step, 1 / step) >= LEAST_STEP;
    const size = Math.max(1, Math.min(MAX_SIZE, before.size * (isLargeEnough ? step : 1)));
    return { confined, size: confined.length > 0 ? size : 1 };
  }

  /** APF is out of seats, and for more than one party. The probes do not wait in those queues. */
  private queuesOthers({ loads }: LoadSample): boolean {
    const waits = ({ level, seats }: DumpRow): boolean =>
      seats === 0 && level !== this.context.level;
    return (
      this.floor === 1 &&
      new Set(loads.filter(({ rows }) => rows.some(waits)).map(({ party }) => party)).size > 1
    );
  }

  private isInVain(
    recent: readonly LoadSample[],
    confined: readonly Confined[],
    nowMs: number,
  ): boolean {
    const { trial } = this;
    if (trial === undefined) return false;
    const { latencyMs, waiting } = harmIn(recent, confined);
    const hasHelped = 2 * latencyMs < trial.latencyMs || 2 * waiting + 1 < trial.waiting;
    const isOver = nowMs - trial.atMs >= IN_VAIN_AFTER_MS;
    if (hasHelped || isOver) this.trial = undefined;
    return isOver && !hasHelped;
  }

  private withoutEnded(confined: readonly Confined[], { loads, nowMs }: LoadSample): Confined[] {
    const flooding = this.floods.stillFlooding(
      new Set(confined.map(({ party }) => party)),
      loads,
      nowMs,
    );
    return confined.filter((each) => flooding.has(each.party) && this.context.mayStay(each));
  }

  private withCulprits(confined: Confined[], { nowMs }: LoadSample): Confined[] {
    const overload = this.window;

    const isConfined = (user: string): boolean => confined.some((each) => covers(each, user));
    const slowdown = mean(overload.map(({ latency }) => latency.slowdown));
    // What the confined sent earlier is still in its old level. As that leaves, its victims' backlog runs at
    // once, and looks like a flood of theirs.
    const isDraining = overload.some(({ loads }) => {
      const earlier = loads
        .flatMap(({ user, rows }) => (isConfined(user) ? rows : []))
        .filter(({ level }) => level !== this.context.level);
      return 2 * seatsOf(earlier) > seatsOf(loads.flatMap(({ rows }) => rows));
    });
    const culprits = culpritsIn(
      overload.map(({ loads }) => loads),
      slowdown,
      isConfined,
    ).filter(({ party }) => !isDraining || confined.some((each) => each.party === party));
    if (culprits.length === 0) return confined;
    this.trial = { atMs: nowMs, ...harmIn(overload, [...confined, ...culprits]) };

    const added = culprits.map(({ user, tenant, party }) => ({ user, tenant: tenant.name, party }));
    return withinLimit(this.byNamespace([...added, ...confined]));
  }

  private byNamespace(confined: readonly Confined[]): Confined[] {
    const accounts = new Map<string | undefined, number>();
    for (const { user } of confined)
      accounts.set(homeOf(user), (accounts.get(homeOf(user)) ?? 0) + 1);
    const widened = confined.map((each) => {
      const home = homeOf(each.user);
      const isMany = home !== undefined && (accounts.get(home) ?? 0) >= ACCOUNTS_FOR_ALL;
      return isMany && this.context.mayConfineAllAccounts(home, each.party)
        ? { ...each, user: allAccountsIn(home) }
        : each;
    });
    return [...new Map(widened.map((each) => [each.user, each])).values()];
  }
}

/** Probes pass APF's queues by, so the requests of others that wait there count too. */
function harmIn(
  samples: readonly LoadSample[],
  culprits: readonly { party: string }[],
): Record<'latencyMs' | 'waiting', number> {
  const parties = new Set(culprits.map(({ party }) => party));
  const waitingIn = ({ loads }: LoadSample): number =>
    loads
      .flatMap(({ party, rows }) => (parties.has(party) ? [] : rows))
      .filter(({ seats }) => seats === 0).length;
  return {
    latencyMs: mean(samples.map(({ latency }) => latency.latencyMs)),
    waiting: mean(samples.map(waitingIn)),
  };
}
