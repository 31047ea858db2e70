import { MAX_PER_SEAT, NOTICEABLE, SPIKE_MS, type Sample } from './sample.ts';

/** As long as requests wait by default. A longer drain would only turn them into rejections. */
const MAX_DRAIN_MS = 15_000;

/** The sums for a least-squares line of slowdown (y) against seats (x). */
type Line = Readonly<Record<'n' | 'x' | 'y' | 'xx' | 'xy', number>>;

const NO_LINE: Line = { n: 0, x: 0, y: 0, xx: 0, xy: 0 };

/** A measurement of the floor that is under way. */
export interface Drain {
  readonly start: Sample;
  /** Since when half of the seats have been free, nearly all, and the server unslowed. */
  readonly halvedMs: number;
  readonly drainedMs: number;
  readonly baselineMs: number;
  readonly all: Line;
  readonly drained: Line;
}

export function newDrain(start: Sample): Drain {
  const never = { halvedMs: Infinity, drainedMs: Infinity, baselineMs: Infinity };
  return { start, ...never, all: withPoint(NO_LINE, start), drained: NO_LINE };
}

/** Gives the floor once that is known. */
export function continueDrain(drain: Drain, sample: Sample, floorBefore: number): Drain | number {
  const { atMs, seats, slowdown, doubt } = sample;
  const { start } = drain;
  const since = (isSo: boolean, sinceMs: number): number =>
    isSo ? Math.min(sinceMs, atMs) : Infinity;
  const lengthMs = atMs - start.atMs;
  // Even an overloaded server answers some probes at once, and more in a long drain.
  const baselineMs = since(slowdown - doubt / 3 < NOTICEABLE, drain.baselineMs);
  if (atMs - baselineMs > Math.min(SPIKE_MS / 2, lengthMs) / 4) return 1;

  const all = withPoint(drain.all, sample);
  const halvedMs = since(seats <= start.seats / 2, drain.halvedMs);
  // The tail of a spread of costs is not waited for. What it adds is taken off, and a bit more.
  const drainedMs = since(seats === 0 || lengthMs > 4 * (halvedMs - start.atMs), drain.drainedMs);
  const drained = drainedMs <= atMs ? withPoint(drain.drained, sample) : NO_LINE;
  const atNoSeats = ({ n, x, y }: Line): number => (y - 1.25 * slopeOf(all) * x) / n - doubt / 3;
  const found = atNoSeats(drained);
  const hasChanged = Math.abs(Math.log(Math.max(1, found) / floorBefore)) > Math.log(NOTICEABLE);
  // While the tail may be most of the slowdown, it keeps the server busy, and waiting costs nothing.
  const isClear = 2 * found > drained.y / drained.n || seats === 0;
  const isSure =
    drained.n >= 3 &&
    isClear &&
    (!hasChanged || (lengthMs > SPIKE_MS && atMs - drainedMs > SPIKE_MS / 4));
  if (isSure) return found;

  const least = (all.y - MAX_PER_SEAT * all.x) / all.n - doubt - MAX_PER_SEAT * sample.unseenSeats;
  if (lengthMs > SPIKE_MS && least > 2 * floorBefore) return least;
  if (lengthMs <= MAX_DRAIN_MS) return { start, halvedMs, drainedMs, baselineMs, all, drained };
  return halvedMs <= atMs ? atNoSeats(all) : Math.min(floorBefore, slowdown);
}

function withPoint(line: Line, { seats, unlimitedSeats, slowdown, ownLag }: Sample): Line {
  const [x, y] = [seats + unlimitedSeats, slowdown - ownLag];
  return { n: line.n + 1, x: line.x + x, y: line.y + y, xx: line.xx + x * x, xy: line.xy + x * y };
}

function slopeOf({ n, x, y, xx, xy }: Line): number {
  return Math.max(0, n * xy - x * y) / Math.max(1, n * xx - x * x);
}
