/**
 * The floor is the slowdown that is not ours. Any sample bounds it:
 *
 *   slowdown − 2 × seats  ≤  floor  ≤  slowdown
 *
 * Between those bounds only a drain tells: start nothing until our requests have ended, and look.
 * Halving the limit would be cheaper, but a server that queues by itself shows no change until then.
 */
import { median, type Sample } from './sample.ts';

/** One seat adds 1 on a server with one worker. Twice that leaves room for doubt. */
const MAX_SLOWDOWN_PER_SEAT = 2;
/** So many samples must agree, as even a healthy server stalls now and then. */
const SAMPLES_TO_AGREE = 3;
/** A slowdown below this is noise, not load. */
const NOTICEABLE = 1.5;
/** Drains come this many times their length apart: soon at first, then ever more rarely. */
const DRAIN_SPACING = { first: 8, whileSlow: 32, most: 256 };

interface Drain {
  readonly startMs: number;
  readonly startSeats: number;
  readonly startSlowdown: number;
  readonly halvedMs: number | undefined;
  readonly floors: readonly number[];
}

export interface Floor {
  readonly slowdown: number;
  /** While there is one, nothing may start under the limit. */
  readonly drain: Drain | undefined;
  readonly measuredMs: number;
  readonly drainSpacing: number;
  readonly recent: readonly Sample[];
  /** The slowdown for each seat that has been usual since it was measured. */
  readonly usualSlowdown: number;
}

export interface FloorGoal {
  readonly targetSlowdown: number;
  readonly minSeats: number;
  readonly mayDrain: boolean;
}

export const UNLOADED: Floor = measured(1, 0, DRAIN_SPACING.first);

export function nextFloor(floor: Floor, sample: Sample, goal: FloorGoal): Floor {
  if (floor.drain) return continueDrain(floor, floor.drain, sample);
  const recent = [...floor.recent, sample].slice(-SAMPLES_TO_AGREE);
  const usualSlowdown = floor.usualSlowdown + (sample.slowdown - floor.usualSlowdown) / 8;
  const next = { ...floor, recent, usualSlowdown };
  if (recent.length < SAMPLES_TO_AGREE) return next;

  const lowerBounds = recent.map(({ slowdown, seats }) => slowdown - MAX_SLOWDOWN_PER_SEAT * seats);
  const upperBound = Math.max(...recent.map(({ peakSlowdown }) => peakSlowdown));
  const { atMs, slowdown, seats, width, latencyMs, isBinding } = sample;
  if (Math.min(...lowerBounds) > NOTICEABLE * floor.slowdown)
    return measured(median(lowerBounds), atMs, DRAIN_SPACING.whileSlow);
  if (upperBound < floor.slowdown) return { ...next, slowdown: withoutNoise(slowdown) };
  if (!goal.mayDrain || seats === 0) return next;
  // A server with time to spare has no floor to find.
  if (slowdown < NOTICEABLE) return next;

  const isRaised = floor.slowdown > 1;
  const isStuck = seats < goal.minSeats + width && slowdown > goal.targetSlowdown * floor.slowdown;
  const hasEased = isRaised && NOTICEABLE * upperBound < 1.2 * usualSlowdown;
  const mostSpacing = isRaised || isStuck ? DRAIN_SPACING.whileSlow : DRAIN_SPACING.most;
  const spacing = hasEased ? 1 : Math.min(floor.drainSpacing, mostSpacing);
  const isDue = (isRaised || isBinding) && atMs - floor.measuredMs > spacing * latencyMs;
  return isDue ? startDrain(next, sample) : next;
}

export function startDrain(floor: Floor, { atMs, seats, slowdown }: Sample): Floor {
  const drain = { startMs: atMs, startSeats: seats, startSlowdown: slowdown };
  return { ...floor, drain: { ...drain, halvedMs: undefined, floors: [] } };
}

function continueDrain(floor: Floor, drain: Drain, { atMs, seats, slowdown }: Sample): Floor {
  const { startMs, startSeats, startSlowdown } = drain;
  const halvedMs = drain.halvedMs ?? (seats <= startSeats / 2 ? atMs : undefined);
  // The tail of a spread of costs is not waited for; its part of the slowdown is taken off instead.
  const isDrained = seats === 0 || atMs - startMs > 3 * ((halvedMs ?? atMs) - startMs);
  const perSeat = Math.max(0, startSlowdown - slowdown) / Math.max(1, startSeats - seats);
  const floors = isDrained ? [...drain.floors, slowdown - perSeat * seats] : drain.floors;
  const spacing = Math.min(DRAIN_SPACING.most, 4 * floor.drainSpacing);
  if (slowdown < NOTICEABLE) return measured(1, atMs, spacing);
  if (floors.length === SAMPLES_TO_AGREE) return measured(median(floors), atMs, spacing);
  return { ...floor, drain: { ...drain, halvedMs, floors } };
}

function measured(slowdown: number, measuredMs: number, drainSpacing: number): Floor {
  return {
    slowdown: withoutNoise(slowdown),
    drain: undefined,
    measuredMs,
    drainSpacing,
    recent: [],
    usualSlowdown: slowdown,
  };
}

function withoutNoise(slowdown: number): number {
  return slowdown < NOTICEABLE ? 1 : slowdown;
}
