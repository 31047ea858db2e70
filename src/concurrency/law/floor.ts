/**
 * The floor is the slowdown that is not ours:
 *
 *   slowdown = floor + perSeat × seats,   where 0 ≤ perSeat ≤ 2
 *
 * Between the bounds that this gives, only a drain tells: start nothing until our requests have
 * ended, and look. Halving the limit would be cheaper, but a server that queues by itself shows no
 * change until then. A drain is made when samples stop fitting the last one, and rarely otherwise.
 */
import { continueDrain, newDrain, type Drain } from './drain.ts';
import { isAtRest, MAX_PER_SEAT, mean, NOTICEABLE, SPIKE_MS, type Sample } from './sample.ts';

/**
 * A drain costs about half of its length in throughput, so drains come so many lengths apart. The
 * spacing starts at 1, and grows fourfold with each drain that finds nothing new.
 */
const MAX_SPACING = { ifFallen: 4, whileRaised: 16, otherwise: 256 };
/** The number of samples over which the fit follows the mix of requests. */
const FIT_SAMPLES = 32;
const RECENT_SAMPLES = 3;
/** The response of a class can be a few times slower than its best for reasons of its own. */
const MIN_UNEXPLAINED = 4;

export interface Floor {
  readonly slowdown: number;
  /** While there is one, nothing may start under the limit. */
  readonly drain: Drain | undefined;
  readonly measuredMs: number;
  readonly drainMs: number;
  readonly spacing: number;
  /** It is raised, or about to be, by samples at rest. */
  readonly wasAtRest: boolean;
  /** The rest is of the samples since it was measured. */
  readonly recent: readonly Sample[];
  readonly fit: Readonly<Record<'samples' | 'excess' | 'seats' | 'scatter' | 'latencyMs', number>>;
  readonly peakSeats: number;
  readonly peakLatencyMs: number;
  /** Since when it has been outside the bounds. */
  readonly refutedMs: number;
}

export const UNLOADED: Floor = {
  slowdown: 1,
  drain: undefined,
  measuredMs: -Infinity,
  drainMs: 0,
  spacing: 4,
  wasAtRest: false,
  recent: [],
  fit: { samples: 0, excess: 0, seats: 0, scatter: 0, latencyMs: 0 },
  peakSeats: 0,
  peakLatencyMs: 0,
  refutedMs: Infinity,
};

export function nextFloor(before: Floor, sample: Sample, target: number, mayDrain: boolean): Floor {
  // Load that was seen at rest may be about to end, and must not let in a flood that cannot be called back.
  if (before.wasAtRest && !isAtRest(sample)) return UNLOADED;
  const floor = updated(before, sample, target, mayDrain);
  const mayBeRaised = floor.slowdown > 1 || floor.refutedMs < Infinity;
  return { ...floor, wasAtRest: mayBeRaised && !floor.drain && isAtRest(sample) };
}

function updated(before: Floor, sample: Sample, target: number, mayDrain: boolean): Floor {
  const { atMs, unexplained } = sample;
  // A server that queues by itself slows probes little, but then responses tell, and sooner than a drain.
  const isBusy = sample.slowdown - sample.doubt > MIN_UNEXPLAINED;
  if (isBusy && unexplained > Math.max(MIN_UNEXPLAINED, before.slowdown))
    return measured(before, unexplained, atMs);
  if (before.drain) {
    const drain = continueDrain(before.drain, sample, before.slowdown);
    if (typeof drain !== 'number') return { ...before, drain };
    // What no drain can stop was blamed for a server that is still slow. Its end will tell.
    const isInDoubt = isBusy && sample.unlimitedSeats > before.drain.start.seats;
    const doubts = isInDoubt && { spacing: 1, peakSeats: sample.unlimitedSeats };
    return { ...measured(before, drain, atMs), ...doubts };
  }
  const floor = withSample(before, sample);
  const { recent } = floor;
  const least = mean(recent.map(lowerBound));
  const most = Math.max(...recent.map(upperBound));
  const hasRisen = least > NOTICEABLE * floor.slowdown;
  if (hasRisen || (floor.slowdown > 1 && most < floor.slowdown)) {
    const refutedMs = Math.min(atMs, before.refutedMs);
    if (atMs - refutedMs < SPIKE_MS) return { ...floor, refutedMs };
    return measured(floor, hasRisen ? least : mean(recent.map((seen) => seen.slowdown)), atMs);
  }
  return mayDrain && isDrainDue(floor, sample, target) ? startDrain(floor, sample) : floor;
}

export function startDrain(floor: Floor, sample: Sample): Floor {
  return { ...floor, drain: newDrain(sample) };
}

function lowerBound(sample: Sample): number {
  const { slowdown, doubt, ownLag, seats, unlimitedSeats, unseenSeats } = sample;
  return slowdown - doubt - ownLag - MAX_PER_SEAT * (seats + unlimitedSeats + unseenSeats);
}

function upperBound({ slowdown, scatter, ofResponses }: Sample): number {
  return Math.max(slowdown + 2 * scatter, ofResponses);
}

function isDrainDue(floor: Floor, sample: Sample, target: number): boolean {
  const { recent, fit, spacing, drainMs } = floor;
  const { atMs, slowdown, doubt, seats, latencyMs, isBinding } = sample;
  if (recent.length < RECENT_SAMPLES || seats === 0) return false;
  const { ifFallen, whileRaised, otherwise } = MAX_SPACING;
  const sinceMs = atMs - floor.measuredMs;
  const hasWaited = (lengths: number): boolean => sinceMs > lengths * Math.max(latencyMs, drainMs);
  const perSeat = Math.max(0, fit.excess / fit.seats);
  const fitted = mean(recent.map((seen) => seen.slowdown - perSeat * seen.seats));

  const isSqueezed = isBinding && slowdown - doubt > target;
  const hasRisen = seats < floor.peakSeats / 2 || fitted - fit.scatter - doubt > 2 * floor.slowdown;
  if (isSqueezed && hasRisen && sinceMs > Math.min(spacing, whileRaised) * drainMs) return true;
  if (floor.slowdown === 1)
    return isBinding && hasWaited(Math.min(whileRaised * spacing, otherwise));
  const routine = Math.min((whileRaised / 2) * spacing, whileRaised);
  // The fit holds only near the seats at which it was made.
  if (!isSteady(fit, seats)) return hasWaited(routine);

  const fall = fit.scatter < floor.slowdown / 2 ? floor.slowdown - fitted : 0;
  if (fall - fit.scatter > floor.slowdown / 2 && sinceMs > drainMs) return true;
  // Where the server queues by itself, our requests get quicker while probes stay as they were.
  const isQuicker = NOTICEABLE * fit.latencyMs < floor.peakLatencyMs;
  const hasFallen = isQuicker || fall > Math.max(fit.scatter, floor.slowdown / 3);
  return hasWaited(hasFallen ? Math.min(spacing, ifFallen) : routine);
}

function withSample(floor: Floor, sample: Sample): Floor {
  const { slowdown, seats, scatter, latencyMs } = sample;
  const recent = [...floor.recent, sample].slice(-RECENT_SAMPLES);
  if (seats === 0) return { ...floor, recent, refutedMs: Infinity };
  const samples = Math.min(FIT_SAMPLES, floor.fit.samples + 1);
  const towards = (field: keyof Floor['fit'], seen: number): number =>
    floor.fit[field] + (seen - floor.fit[field]) / samples;
  const fit = {
    samples,
    excess: towards('excess', slowdown - floor.slowdown),
    seats: towards('seats', seats),
    scatter: towards('scatter', scatter),
    latencyMs: towards('latencyMs', latencyMs),
  };
  const peakSeats = Math.max(floor.peakSeats, seats);
  const peakLatencyMs =
    isSteady(fit, seats) && samples >= FIT_SAMPLES / 4
      ? Math.max(floor.peakLatencyMs, fit.latencyMs)
      : 0;
  return { ...floor, recent, fit, peakSeats, peakLatencyMs, refutedMs: Infinity };
}

function isSteady(fit: Floor['fit'], seats: number): boolean {
  return Math.abs(seats - fit.seats) < fit.seats / 4;
}

function measured(before: Floor, found: number, measuredMs: number): Floor {
  const slowdown = found < NOTICEABLE ? 1 : found;
  const hasChanged = Math.max(slowdown / before.slowdown, before.slowdown / slowdown) > NOTICEABLE;
  const spacing = hasChanged ? 1 : Math.min(MAX_SPACING.otherwise, 4 * before.spacing);
  const drainMs = before.drain ? measuredMs - before.drain.start.atMs : before.drainMs;
  return {
    ...UNLOADED,
    slowdown,
    measuredMs,
    drainMs,
    spacing,
    ...(!hasChanged && { fit: before.fit }),
  };
}
