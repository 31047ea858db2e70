import type { Clock } from '../scheduler/clock.ts';
import { Baseline } from './baseline.ts';
import { startDrain } from './floor.ts';
import { initialState, nextState, type Goal, type LawState } from './law.ts';
import { ResponseSlowdown } from './response-slowdown.ts';
import { mean, trimmedMean, type Sample } from './sample.ts';
import { Sampler, type Cadence, type Probes, type Round } from './sampler.ts';

/** Each probe is a line in someone's audit log, so they are frequent only while they decide something. */
const CADENCES = {
  slowStart: { probes: 1, gapMs: 0 },
  draining: { probes: 1, gapMs: 20 },
  steering: { probes: 5, gapMs: 50 },
  loaded: { probes: 1, gapMs: 500 },
  idle: { probes: 1, gapMs: 10_000 },
} satisfies Record<string, Cadence>;
const FIRST_ROUNDS = 8;
/** Under jitter a round has more probes in the same time, up to this many. */
const MAX_PROBES = 16;

/** An API server that is ready for requests. */
export interface LimitedServer extends Probes {
  /** What this process has in flight there, in any unit that all servers share. */
  readonly load: number;
  /** Written by its limiter: the seats that it bears. 0 for the moment of a drain. */
  seatLimit: number;
}

export type Load = Pick<Sample, 'seats' | 'allSeats' | 'width' | 'latencyMs'>;

export interface LimiterHost {
  /** Of every replica. */
  loadAt(server: LimitedServer): Load;
  goal(): Omit<Goal, 'initialSeats'>;
  readonly targetSlowdown: number;
  readonly leastInitialSeats: number;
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
  readonly reads = new ResponseSlowdown();
  private readonly sampler: Sampler;
  /** A refusal is quicker than an answer, so each is held against its like. */
  private readonly baselines = { served: new Baseline(), refused: new Baseline() };
  private baseline = this.baselines.served;
  private loads: Load[] = [];
  private wasBinding = false;
  private probeSlowdown = 1;
  private rounds = 0;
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
    return this.state.floor.slowdown > this.host.goal().targetSlowdown;
  }

  get isOverTarget(): boolean {
    const { probeSlowdown, baseline, state, host } = this;
    return probeSlowdown - baseline.doubt > 2 * host.goal().targetSlowdown * state.floor.slowdown;
  }

  get transitMs(): number {
    return this.baseline.transitMs;
  }

  get serviceMs(): number {
    return this.baseline.serviceMs;
  }

  get jitterMs(): number {
    return this.baseline.spreadMs;
  }

  /** Just now: a probe that is overdue counts before it is answered. */
  get slowdown(): number {
    const { baseline, sampler } = this;
    const overdue = baseline.slowdownOf(sampler.waitingMs) - baseline.doubt;
    return Math.max(this.probeSlowdown, overdue / 2);
  }

  private get cadence(): Cadence {
    const { host, state } = this;
    if (this.isDraining) return this.againstJitter(CADENCES.draining);
    const steering = this.againstJitter(CADENCES.steering);
    if (host.isBinding && host.isVoter) {
      const mayDouble = state.isSlowStart && this.isUsingItsLimit;
      return mayDouble ? this.againstJitter(CADENCES.slowStart, 4) : steering;
    }
    if (this.rounds < FIRST_ROUNDS) return steering;
    if (host.isIdle && state.isSlowStart) return CADENCES.idle;
    return this.probeSlowdown > 2 && host.isVoter ? steering : this.againstJitter(CADENCES.loaded, 8);
  }

  private againstJitter(cadence: Cadence, most = MAX_PROBES): Cadence {
    const probes = Math.max(cadence.probes, Math.min(most, Math.floor(this.baseline.doubt)));
    return { probes, gapMs: (cadence.gapMs * cadence.probes) / probes };
  }

  private isUsingItsLimit = true;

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

  private learn({ probes, pingsMs }: Round): void {
    const { host } = this;
    const loads = this.loads.splice(0);
    const isBinding = this.wasBinding || host.isBinding;
    this.wasBinding = false;
    this.rounds++;
    host.beforeSample();
    const goal = host.goal();
    for (const baseline of Object.values(this.baselines)) baseline.notePings(pingsMs);
    const answered = probes.filter(({ outcome }) => outcome === 'served' || outcome === 'refused');
    const kind = answered.some(({ outcome }) => outcome === 'served') ? 'served' : 'refused';
    const timesMs = answered.filter(({ outcome }) => outcome === kind).map(({ tookMs }) => tookMs);
    if (timesMs.length > 0) {
      this.baseline = this.baselines[kind];
      this.baseline.noteProbes(timesMs, host.isIdle, this.clock.nowMs());
    }
    const { baseline } = this;
    const doubt = baseline.doubt / Math.sqrt(probes.length);
    const slowdowns = probes.flatMap(({ outcome, tookMs }) => {
      const slowdown = baseline.slowdownOf(tookMs);
      if (outcome === 'overloaded') return Math.max(slowdown, 2 * goal.targetSlowdown + doubt);
      return outcome === kind ? slowdown : [];
    });
    const ofReads = this.reads.take(goal.targetSlowdown);
    // A server that is down says nothing of its limit, and is not waited for.
    if (slowdowns.length === 0) {
      this.state = { ...this.state, floor: { ...this.state.floor, drain: undefined } };
      this.isUsingItsLimit = false;
      host.afterSample(1);
      return;
    }
    const ofProbes = trimmedMean(slowdowns);
    this.probeSlowdown = Math.max(1, ofProbes);
    const typical = (field: keyof Load): number => mean(loads.map((load) => load[field]));
    const sample: Sample = {
      atMs: this.clock.nowMs(),
      slowdown: ofProbes,
      doubt,
      scatter: Math.max(...slowdowns) - ofProbes,
      ofResponses: ofReads,
      seats: typical('seats'),
      allSeats: typical('allSeats'),
      width: typical('width'),
      latencyMs: Math.max(typical('latencyMs'), CADENCES.steering.gapMs),
      isBinding,
    };
    const onTheWire = (host.targetSlowdown * baseline.transitMs) / baseline.serviceMs;
    const before = this.state;
    this.state = nextState(before, sample, {
      ...goal,
      initialSeats: host.leastInitialSeats + onTheWire,
    });
    this.isUsingItsLimit = !isBinding || this.state.limit !== before.limit;
    if (this.isDrainWanted && goal.mayDrain && !this.isDraining)
      this.state = { ...this.state, floor: startDrain(this.state.floor, sample) };
    this.isDrainWanted = false;
    host.afterSample(this.probeSlowdown);
  }
}
