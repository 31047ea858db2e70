import type { Clock } from '../util/clock.ts';
import { startDrain } from './law/floor.ts';
import { initialState, nextState, type Goal, type LawState } from './law/law.ts';
import { mean, NOTICEABLE, type Sample } from './law/sample.ts';
import { ProbeReader } from './sampling/probe-reader.ts';
import { ResponseSlowdown } from './sampling/response-slowdown.ts';
import { Sampler, type Cadence, type Probes, type Round } from './sampling/sampler.ts';

/**
 * How long a round takes, and its probes: the more, the more jitter there is. Each is a line in
 * someone's audit log, so they are frequent only while they decide something.
 */
const CADENCES = {
  slowStart: { spanMs: 0, least: 1, most: 4 },
  changing: { spanMs: 20, least: 1, most: 16 },
  steering: { spanMs: 250, least: 5, most: 16 },
  loaded: { spanMs: 500, least: 1, most: 8 },
};
const MAX_IDLE_GAP_MS = 10_000;
/** They give the first baseline. */
const FIRST_ROUNDS = 8;
const FAILED_ROUNDS_TO_RESTART = 3;

/** An API server that is ready for requests. */
export interface LimitedServer extends Probes {
  /** What this process has in flight there, in any unit that all servers share. */
  readonly load: number;
  /** Written by its limiter: the seats that it bears. 0 for the moment of a drain. */
  seatLimit: number;
}

export type Load = Pick<
  Sample,
  'seats' | 'allSeats' | 'unlimitedSeats' | 'unseenSeats' | 'width' | 'latencyMs'
>;

export interface LimiterHost {
  /** Of every replica. */
  loadAt(server: LimitedServer): Load;
  goal(): Omit<Goal, 'initialSeats'>;
  readonly targetSlowdown: number;
  readonly leastInitialSeats: number;
  /** Of this replica, at all servers. */
  readonly allSeats: number;
  readonly isBinding: boolean;
  readonly isIdle: boolean;
  /** False if other replicas find the limit, so that frequent probes would be wasted. */
  readonly isVoter: boolean;
  beforeSample(): void;
  afterSample(probeSlowdown: number): void;
}

/** Samples one API server, and keeps the law's state for it. */
export class ServerLimiter {
  state: LawState;
  /** Of the latest round that has ended. */
  probeSlowdown = 1;
  readonly reads = new ResponseSlowdown();
  private readonly sampler: Sampler;
  private readonly reader = new ProbeReader();
  private loads: Load[] = [];
  private wasBinding = false;
  private rounds = 0;
  private idleRounds = 0;
  private failedRounds = 0;
  private sampledSeats = 0;
  /** False once a sample has left a binding limit about as it was, so that probes do not spin. */
  private mayOpen = true;
  private isDrainWanted = false;

  constructor(
    readonly server: LimitedServer,
    private readonly clock: Clock,
    private readonly host: LimiterHost,
  ) {
    this.state = initialState(host.leastInitialSeats);
    this.sampler = new Sampler(server, clock, {
      cadence: () => this.cadence,
      probing: () => this.loads.push(host.loadAt(server)),
      roundEnded: (round) => this.learn(round),
    });
    this.sampler.start();
  }

  get isDraining(): boolean {
    return this.state.floor.drain !== undefined;
  }

  get seesOutsideLoad(): boolean {
    return this.state.floor.slowdown > this.host.targetSlowdown;
  }

  get isOverloaded(): boolean {
    return this.slowdown - this.reader.baseline.doubt > 2 * this.host.goal().targetSlowdown;
  }

  get transitMs(): number {
    return this.reader.baseline.transitMs;
  }

  get serviceMs(): number {
    return this.reader.baseline.serviceMs;
  }

  get jitterMs(): number {
    return this.reader.baseline.spreadMs;
  }

  /** Just now: a slow probe counts before its round has ended. */
  get slowdown(): number {
    const { baseline } = this.reader;
    const overdue = baseline.slowdownOf(this.sampler.waitingMs) - baseline.doubt;
    return Math.max(this.probeSlowdown, overdue / 2);
  }

  private get cadence(): Cadence {
    const { host, state, sampledSeats } = this;
    const isSteering = host.isBinding && host.isVoter;
    const hasJumped = host.allSeats > 2 * sampledSeats + host.leastInitialSeats;
    if (isSteering && state.isSlowStart && this.mayOpen) return this.sized(CADENCES.slowStart);
    if (this.isDraining || hasJumped) return this.sized(CADENCES.changing);
    if (isSteering || this.rounds < FIRST_ROUNDS) return this.sized(CADENCES.steering);
    // A process is slow while it starts, so the baseline is learnt again in its first quiet spells.
    const idleGapMs = Math.min(MAX_IDLE_GAP_MS, 50 * 2 ** (this.idleRounds / 32));
    if (host.isIdle && state.isSlowStart && state.floor.slowdown === 1)
      return { probes: 1, gapMs: idleGapMs };
    const isSlow = this.probeSlowdown > 2 && host.isVoter;
    return this.sized(isSlow ? CADENCES.steering : CADENCES.loaded);
  }

  private sized({ spanMs, least, most }: (typeof CADENCES)['loaded']): Cadence {
    const probes = Math.max(least, Math.min(most, Math.floor(this.reader.baseline.doubt)));
    return { probes, gapMs: spanMs / probes };
  }

  /** Called after each submission, and every few milliseconds while anything runs or waits. */
  noteLoad(): void {
    this.wasBinding ||= this.host.isBinding;
    this.sampler.hurry();
  }

  /** Measures the floor at the next sample. */
  drainSoon(): void {
    this.isDrainWanted = true;
  }

  stop(): void {
    this.sampler.stop();
  }

  private learn(round: Round): void {
    const { host, reader } = this;
    const loads = this.loads.splice(0);
    const isBinding = this.wasBinding || host.isBinding;
    const atMs = this.clock.nowMs();
    this.wasBinding = false;
    this.rounds++;
    if (host.isIdle) this.idleRounds++;
    this.sampledSeats = host.allSeats;
    const limitBefore = this.state.limit;
    host.beforeSample();
    const goal = host.goal();
    const isIdle = !isBinding && (host.isIdle || this.rounds <= FIRST_ROUNDS);
    const load = isIdle ? 'idle' : host.isIdle ? 'drained' : 'busy';
    const reading = reader.read(round, { ...goal, load, nowMs: atMs });
    const responses = this.reads.take(goal.targetSlowdown);
    const before = this.state;
    this.failedRounds = reading ? 0 : this.failedRounds + 1;
    if (this.failedRounds >= FAILED_ROUNDS_TO_RESTART) {
      // It will come back cold, to clients that all list again.
      this.state = initialState(host.leastInitialSeats);
    } else if (reading === undefined) {
      this.state = { ...before, floor: { ...before.floor, drain: undefined } };
    } else {
      const typical = (field: keyof Load): number => mean(loads.map((load) => load[field]));
      const sample: Sample = {
        ...reading,
        atMs,
        ...responses,
        isBinding,
        seats: typical('seats'),
        allSeats: typical('allSeats'),
        unlimitedSeats: typical('unlimitedSeats'),
        unseenSeats: typical('unseenSeats'),
        width: typical('width'),
        latencyMs: Math.max(typical('latencyMs'), 3 * CADENCES.changing.spanMs),
      };
      const onTheWire = (host.targetSlowdown * this.transitMs) / this.serviceMs;
      const initialSeats = host.leastInitialSeats + onTheWire;
      this.state = nextState(before, sample, { ...goal, initialSeats });
      if (this.isDrainWanted && goal.mayDrain && !this.isDraining)
        this.state = { ...this.state, floor: startDrain(this.state.floor, sample) };
      this.isDrainWanted = false;
    }
    // A server that has stopped answering is still slow.
    const longestMs = Math.max(...round.probes.map(({ tookMs }) => tookMs));
    this.probeSlowdown = Math.max(1, reading?.slowdown ?? reader.baseline.slowdownOf(longestMs));
    const isStale = loads.some(({ allSeats }) => 2 * allSeats < host.loadAt(this.server).allSeats);
    this.mayOpen = !isBinding || isStale || this.state.limit > NOTICEABLE * limitBefore;
    host.afterSample(this.probeSlowdown);
  }
}
