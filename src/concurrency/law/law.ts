/**
 * The control law: how many seats one API server bears. It is a pure function of samples.
 *
 *   slowdown = a small request's time in the server ÷ its time in an idle server
 *   floor    = the slowdown that is left with nothing of ours in the server
 *   target   = targetSlowdown × floor
 *   limit   ← limit × (target ÷ slowdown) ^ gain
 *
 * Slowdown is 1 until the server's workers are full, and from there on grows in step with what is
 * inside. So the limit settles at `targetSlowdown` times what fills the server, whatever its size,
 * distance or cost of requests. Load from elsewhere raises the floor, and with it the limit: tenants
 * may add `targetSlowdown − 1` times as much as that load, and so keep their part of the server.
 * Where that load alone is over the target nobody can be shielded, so there is no target.
 */
import { nextFloor, UNLOADED, type Floor } from './floor.ts';
import { MAX_PER_SEAT, type Sample } from './sample.ts';

/** A step that overshot halves the gain, and one that fell short raises it by half. */
const MAX_GAIN = 1 / 2;
const MIN_GAIN = 1 / 8;
/** One sample may be far off, so it counts for this ratio at most. */
const MAX_STEP = 4;
/** A limit that is not used is not tested, so it stays within this multiple of its use. */
const MAX_UNUSED = 2;

export interface Goal {
  readonly targetSlowdown: number;
  readonly minSeats: number;
  readonly maxSeats: number;
  /** What a burst may send before anything is heard of the server. */
  readonly initialSeats: number;
  /** Whether the limit may be 0 for a moment, to measure the floor. */
  readonly mayDrain: boolean;
  /** Tenants are then better off there, and this server's limit must not draw them here. */
  readonly hasFasterServer: boolean;
}

export interface LawState {
  readonly limit: number;
  /** As in TCP: until the server first slows down, each good sample doubles the limit. */
  readonly isSlowStart: boolean;
  /** Negative after a decrease. */
  readonly signedGain: number;
  readonly floor: Floor;
}

export function initialState(limit: number): LawState {
  return { limit, isSlowStart: true, signedGain: MAX_GAIN, floor: UNLOADED };
}

export function nextState(state: LawState, sample: Sample, goal: Goal): LawState {
  const target = targetOf(state.floor, goal);
  // Under the target the floor decides nothing, and a drain would only delay what is about to start.
  const isOpening = state.isSlowStart && sample.isBinding;
  const isOver = sample.slowdown - sample.doubt > (isOpening ? target : goal.targetSlowdown);
  const floor = nextFloor(state.floor, sample, target, goal.mayDrain && isOver);
  const next = limitUnder(floor, state, sample, goal);
  return { ...next, limit: Math.min(goal.maxSeats, Math.max(goal.minSeats, next.limit)) };
}

function limitUnder(floor: Floor, before: LawState, sample: Sample, goal: Goal): LawState {
  const [target, targetBefore] = [targetOf(floor, goal), targetOf(before.floor, goal)];
  // What was learnt under another target is of no use.
  const hasMoved = Math.abs(Math.log2(target / targetBefore)) > 1;
  const state = { ...(hasMoved ? initialState(before.limit) : before), floor };
  const { drain } = before.floor;
  if (floor.wasAtRest) return { ...initialState(goal.initialSeats), floor };
  if (target === Infinity) return { ...state, limit: goal.maxSeats };
  if (floor.drain || !(drain || hasMoved)) return drain ? state : steer(state, sample, goal);

  // All that waited is about to start at once, so the limit takes a double step.
  const { seats, slowdown, doubt } = drain?.start ?? sample;
  const room = target / Math.max(1, slowdown - doubt);
  if (room >= 1 && targetBefore !== Infinity) return state;
  const limit = Math.min(state.limit, seats * room ** (2 * Math.abs(state.signedGain)));
  return { ...state, limit };
}

function targetOf({ slowdown }: Floor, { targetSlowdown, hasFasterServer }: Goal): number {
  if (slowdown <= targetSlowdown) return slowdown * targetSlowdown;
  return hasFasterServer ? targetSlowdown : Infinity;
}

function steer(state: LawState, sample: Sample, goal: Goal): LawState {
  const { limit, isSlowStart, floor } = state;
  const { seats, width, isBinding } = sample;
  const target = targetOf(floor, goal);
  // A wait in the server's own queues that our seats cannot explain is not ours to shorten.
  const isOurs = floor.slowdown === 1 && sample.ofResponses <= MAX_PER_SEAT * sample.allSeats;
  const slowdown = Math.max(1, sample.slowdown - sample.doubt, isOurs ? sample.ofResponses : 1);

  if (slowdown > target && seats > 0) {
    const gain = gainAfter(state.signedGain, -1);
    // Requests from before the last decrease may still be inside, so decreases do not add up.
    const step = Math.max(1 / MAX_STEP, (target / slowdown) ** gain);
    const lowered = Math.min(limit, seats * step, seats - width);
    return { ...state, limit: lowered, isSlowStart: false, signedGain: -gain };
  }
  if (!isBinding) {
    if (slowdown > Math.sqrt(goal.targetSlowdown) * floor.slowdown) return state;
    const resting = Math.max(goal.initialSeats, MAX_UNUSED * sample.allSeats, limit / 2);
    return { ...initialState(resting), floor };
  }
  if (limit > MAX_UNUSED * Math.max(seats, width)) return state;
  if (isSlowStart) return { ...state, limit: limit * Math.min(2, target / slowdown) };
  const room = target / Math.max(slowdown, sample.slowdown);
  // On a small server one more LIST is a large step, which is taken only if there is room for it.
  if (room < (seats + width) / Math.max(seats, width)) return state;
  const gain = gainAfter(state.signedGain, 1);
  const raised = Math.max(
    limit * Math.min(MAX_STEP, room) ** gain,
    Math.min(limit + width, seats + 1),
  );
  return { ...state, limit: raised, signedGain: gain };
}

/** Far from the server most seats are on the wire, and a small step is a large one inside. */
function gainAfter(signedGain: number, direction: 1 | -1): number {
  const gain = Math.abs(signedGain) * (signedGain * direction > 0 ? 1.5 : 0.5);
  return Math.min(MAX_GAIN, Math.max(MIN_GAIN, gain));
}
