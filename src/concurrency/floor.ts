/**
 * The floor is the slowdown that is not ours:
 *
 *   slowdown = floor + perSeat × seats,   where 0 ≤ perSeat ≤ 2
 *
 * Between the bounds that this gives, only a drain tells: start nothing until our requests have
 * ended, and look. Halving the limit would be cheaper, but a server that queues by itself shows no
 * change until then. A drain is made when samples stop fitting the last one, and rarely otherwise.
 */
import { mean, type Sample } from './sample.ts';

/** One seat adds 1 on a server with one worker. Twice that leaves room for doubt. */
const MAX_PER_SEAT = 2;
/** So many samples must agree, as even a healthy server stalls now and then. */
const SAMPLES_TO_AGREE = 3;
/** A higher floor lets in much that cannot be called back, so it must outlast a passing spike. */
const SPIKE_MS = 1000;
/** A smaller ratio between two slowdowns is noise. */
const NOTICEABLE = 1.5;
/**
 * A drain costs about half of its length in throughput, so drains come this many lengths apart. One
 * that finds nothing new makes the next wait four times as long.
 */
const DRAIN_SPACING = { least: 1, onSuspicion: 4, whileRaised: 32, most: 256 };
/** The number of samples over which `perSeat` follows the mix of requests. */
const FIT_SAMPLES = 32;

interface Drain {
  readonly start: Sample;
  readonly halvedMs: number | undefined;
  readonly line: Line;
  readonly last: readonly Sample[];
}

export interface Floor {
  readonly slowdown: number;
  /** While there is one, nothing may start under the limit. */
  readonly drain: Drain | undefined;
  readonly measuredMs: number;
  readonly drainMs: number;
  readonly drainSpacing: number;
  /** These are of the samples since it was measured. */
  readonly recent: readonly Sample[];
  readonly perSeat: number;
  readonly fitted: number;
  readonly peakSeats: number;
  /** Since when the lower bound has been above it. */
  readonly risenMs: number;
}

export const UNLOADED: Floor = {
  slowdown: 1,
  drain: undefined,
  measuredMs: -Infinity,
  drainMs: 0,
  drainSpacing: DRAIN_SPACING.onSuspicion,
  recent: [],
  perSeat: 0,
  fitted: 0,
  peakSeats: 0,
  risenMs: Infinity,
};

export function nextFloor(floor: Floor, sample: Sample, mayDrain: boolean): Floor {
  if (floor.drain) return continueDrain(floor, floor.drain, sample);
  const next = { ...fit(floor, sample), risenMs: Infinity };
  const { recent } = next;
  if (recent.length < SAMPLES_TO_AGREE) return next;

  const { atMs, slowdown, doubt, seats, latencyMs, isBinding } = sample;
  const least = Math.min(...recent.map((seen) => floorIn(seen, MAX_PER_SEAT) - seen.doubt));
  const most = Math.max(...recent.map((seen) => seen.slowdown + seen.scatter));
  if (least > NOTICEABLE * floor.slowdown) {
    const risenMs = Math.min(atMs, floor.risenMs);
    return atMs - risenMs > SPIKE_MS ? measured(floor, least, atMs) : { ...next, risenMs };
  }
  if (most < floor.slowdown) return { ...next, slowdown: withoutNoise(slowdown - doubt) };
  // A server with time to spare has no floor to find.
  if (!mayDrain || seats === 0 || slowdown - doubt < NOTICEABLE) return next;

  const expected = mean(recent.map((seen) => floorIn(seen, floor.perSeat)));
  const noise = mean(recent.map(({ scatter }) => scatter)) / 2;
  const isRaised = floor.slowdown > 1;
  const hasFallen = isRaised && expected < floor.slowdown - Math.max(noise, floor.slowdown / 3);
  const isSqueezed = seats < floor.peakSeats / 2;
  const hasRisen = isBinding && (isSqueezed || expected - noise - doubt > 2 * floor.slowdown);
  const { onSuspicion, whileRaised, most: mostSpacing } = DRAIN_SPACING;
  const suspicious = Math.min(hasFallen ? onSuspicion : whileRaised, floor.drainSpacing);
  const routine = Math.min(isRaised ? whileRaised : mostSpacing, 16 * floor.drainSpacing);
  const spacing = hasFallen || hasRisen ? suspicious : routine;
  const lengthMs = Math.max(latencyMs, floor.drainMs);
  const isDue = (isRaised || isBinding) && atMs - floor.measuredMs > spacing * lengthMs;
  const isGone =
    hasFallen && expected + noise < floor.slowdown / 2 && atMs - floor.measuredMs > floor.drainMs;
  return isDue || isGone ? startDrain(next, sample) : next;
}

export function startDrain(floor: Floor, start: Sample): Floor {
  return {
    ...floor,
    drain: { start, halvedMs: undefined, line: addPoint(NO_LINE, start), last: [] },
  };
}

function continueDrain(floor: Floor, drain: Drain, sample: Sample): Floor {
  const { atMs, seats, slowdown, doubt } = sample;
  const { start } = drain;
  if (slowdown < NOTICEABLE) return measured(floor, 1, atMs);
  const line = addPoint(drain.line, sample);
  const halvedMs = drain.halvedMs ?? (seats <= start.seats / 2 ? atMs : undefined);
  // The tail of a spread of costs is not waited for; what it adds is taken off instead.
  const isDrained = seats === 0 || atMs - start.atMs > 4 * ((halvedMs ?? atMs) - start.atMs);
  const last = isDrained ? [...drain.last, sample].slice(-SAMPLES_TO_AGREE) : [];
  const draining = { ...floor, drain: { start, halvedMs, line, last } };
  if (last.length < SAMPLES_TO_AGREE) return draining;
  const perSeat = Math.max(0, slopeOf(line));
  const found = mean(last.map((seen) => floorIn(seen, 1.25 * perSeat))) - doubt / SAMPLES_TO_AGREE;
  if (found > 2 * floor.slowdown && atMs - start.atMs < SPIKE_MS) return draining;
  return { ...measured(floor, found, atMs), perSeat, fitted: SAMPLES_TO_AGREE };
}

function fit(floor: Floor, sample: Sample): Floor {
  const recent = [...floor.recent, sample].slice(-SAMPLES_TO_AGREE);
  if (sample.seats === 0) return { ...floor, recent };
  const fitted = Math.min(FIT_SAMPLES, floor.fitted + 1);
  const seen = Math.max(0, sample.slowdown - floor.slowdown) / sample.seats;
  const perSeat = floor.perSeat + (seen - floor.perSeat) / fitted;
  return { ...floor, recent, fitted, perSeat, peakSeats: Math.max(floor.peakSeats, sample.seats) };
}

function floorIn(sample: Sample, perSeat: number): number {
  return sample.slowdown - perSeat * sample.seats;
}

function measured(before: Floor, found: number, measuredMs: number): Floor {
  const slowdown = withoutNoise(found);
  const isNews = Math.max(slowdown / before.slowdown, before.slowdown / slowdown) > NOTICEABLE;
  const { least, most } = DRAIN_SPACING;
  const drainSpacing = isNews ? least : Math.min(most, 4 * before.drainSpacing);
  const drainMs = measuredMs - (before.drain?.start.atMs ?? measuredMs);
  return { ...UNLOADED, slowdown, measuredMs, drainMs, drainSpacing };
}

function withoutNoise(slowdown: number): number {
  return slowdown < NOTICEABLE ? 1 : slowdown;
}

/** The sums for a least-squares line of slowdown (y) against seats (x). */
type Line = Readonly<Record<'n' | 'x' | 'y' | 'xx' | 'xy', number>>;

const NO_LINE: Line = { n: 0, x: 0, y: 0, xx: 0, xy: 0 };

function addPoint({ n, x, y, xx, xy }: Line, { seats, slowdown }: Sample): Line {
  return {
    n: n + 1,
    x: x + seats,
    y: y + slowdown,
    xx: xx + seats ** 2,
    xy: xy + seats * slowdown,
  };
}

function slopeOf({ n, x, y, xx, xy }: Line): number {
  return (n * xy - x * y) / Math.max(1, n * xx - x * x);
}
