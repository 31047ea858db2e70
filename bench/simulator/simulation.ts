import { Admission } from '../../src/admission/admission.ts';
import type { Probes } from '../../src/concurrency/sampling/sampler.ts';
import type { Payer, SeatRange } from '../../src/policy/tenant.ts';
import type { Pace } from '../scenario/scenario.ts';
import { ModelExchange, type Caller } from './model/model-exchange.ts';
import type { ModelRequest } from './model/model-requests.ts';
import { ModelServer, PROBE_EFFORT, type ServerModel } from './model/model-server.ts';
import { rateLimited } from './rate-limited.ts';
import { seededRandom } from './seeded-random.ts';
import { VirtualClock } from './virtual-clock.ts';

export const TWO_CORE_SERVER: ServerModel = {
  cores: 2,
  discipline: 'time-sliced',
  networkMs: 1,
  jitterMs: 0,
  etcdNetworkMs: 0.3,
  etcdParallelism: 32,
  innerSeats: Infinity,
  noise: 0.5,
};

export function probesOf(server: ModelServer): Probes {
  return {
    probe: (done) => server.serveExempt(PROBE_EFFORT, () => done('served')),
    ping: (done) => server.ping(done),
  };
}

/** Like clients. */
export interface ClientGroup {
  readonly pace: Pace;
  /** Of a closed loop, whose clients then wait for their turn to send. */
  readonly maxPerSecond?: number;
  /** The next request, and who pays for it. Without a payer it goes straight to the server. */
  next(): { readonly request: ModelRequest; readonly payer: Payer | undefined };
  readonly readBytesPerSecond?: number | undefined;
  /** How long the next request's client waits before it leaves. */
  patienceMs?(): number;
}

/** What a crowd has seen since the experience was last reset. */
export class Observations {
  latenciesMs: number[] = [];
  cpuMs = 0;
  refused = 0;
  wouldRefuse = 0;
  lastServedMs = NaN;
  isStopped = false;
  /** The requests that have had no answer yet. */
  readonly unanswered = new Set<{ readonly sentMs: number }>();
  /** How long those that were refused, or were still unanswered at the end, had waited. */
  vainWaitsMs: number[] = [];

  reset(): void {
    this.latenciesMs = [];
    this.vainWaitsMs = [];
    this.cpuMs = this.refused = this.wouldRefuse = 0;
  }

  percentileMs(fraction: number): number {
    const sortedMs = Float64Array.from(this.latenciesMs.concat(this.vainWaitsMs)).sort();
    return sortedMs[Math.ceil(fraction * sortedMs.length) - 1] ?? NaN;
  }
}

/** A client's side of one request. */
class Call implements Caller {
  readonly sentMs: number;
  private hasEnded = false;

  constructor(
    private readonly clock: VirtualClock,
    private readonly request: ModelRequest,
    readonly readBytesPerSecond: number | undefined,
    private readonly experience: Observations,
    /** What a closed loop does next. */
    private readonly sendAgain: (() => void) | undefined,
  ) {
    this.sentMs = clock.nowMs();
    experience.unanswered.add(this);
  }

  served(): void {
    const { experience, request } = this;
    experience.cpuMs += request.cpuMs;
    if (!this.hasEnded) experience.latenciesMs.push(this.clock.nowMs() - this.sentMs);
    experience.lastServedMs = this.clock.nowMs();
    if (request.staysOpen) experience.unanswered.delete(this);
    else this.end(0);
  }

  refused(pauseMs: number): void {
    this.experience.refused++;
    this.experience.vainWaitsMs.push(this.clock.nowMs() - this.sentMs);
    this.end(pauseMs);
  }

  end(pauseMs: number): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.experience.unanswered.delete(this);
    if (this.sendAgain) this.clock.after(pauseMs, this.sendAgain);
  }
}

export interface SimulationOptions {
  readonly seed: number;
  readonly seats: SeatRange;
  readonly server?: Partial<ServerModel>;
  /** Makes this one a further replica, with the other's clock, randomness and server. */
  readonly beside?: Simulation;
}

/** The production admission and scheduler, between model clients and a model server. */
export class Simulation {
  readonly clock: VirtualClock;
  readonly random: () => number;
  readonly server: ModelServer;
  readonly admission: Admission;
  private readonly seed: number;
  private readonly experiences = new Set<Observations>();

  constructor({ seed, seats, server, beside }: SimulationOptions) {
    const clock = (this.clock = beside?.clock ?? new VirtualClock());
    this.seed = seed;
    this.random = beside?.random ?? seededRandom(seed);
    this.server =
      beside?.server ?? new ModelServer(clock, this.random, { ...TWO_CORE_SERVER, ...server });
    this.admission = new Admission({
      seats,
      clock,
      random: this.random,
      probes: probesOf(this.server),
    });
    // A proxy has usually seen its server idle before the load comes.
    if (beside === undefined) clock.advance(1000);
  }

  /** The crowd sends until its experience's `isStopped` is set. */
  add(crowd: ClientGroup, experience = new Observations()): Observations {
    this.experiences.add(experience);
    const { pace, maxPerSecond } = crowd;
    const sendNow = (): void => {
      if (experience.isStopped) return;
      if (pace.loop === 'open') this.clock.after(1000 / pace.perSecond, sendNow);
      this.send(crowd, experience, pace.loop === 'closed' ? sendAgain : undefined);
    };
    // With a source of its own, the turns come at the same times with and without the proxy.
    const sendAgain = maxPerSecond
      ? rateLimited(
          this.clock,
          seededRandom(this.seed + this.experiences.size),
          maxPerSecond,
          sendNow,
        )
      : sendNow;
    if (pace.loop === 'open') this.clock.after((this.random() * 1000) / pace.perSecond, sendAgain);
    else
      for (let count = 0; count < pace.inFlight; count++)
        this.clock.after(this.random(), sendAgain);
    return experience;
  }

  /** Runs for `warmUpMs`, forgets what the crowds saw, and runs for `durationMs`. */
  measure(warmUpMs: number, durationMs: number): void {
    this.clock.advance(warmUpMs);
    for (const experience of this.experiences) experience.reset();
    this.clock.advance(durationMs);
    for (const experience of this.experiences) {
      for (const { sentMs } of experience.unanswered)
        experience.vainWaitsMs.push(this.clock.nowMs() - sentMs);
    }
  }

  /** One request. `sendAgain` is called when the client is ready for its next. */
  send(crowd: Omit<ClientGroup, 'pace'>, experience: Observations, sendAgain?: () => void): void {
    const { request, payer } = crowd.next();
    const call = new Call(this.clock, request, crowd.readBytesPerSecond, experience, sendAgain);
    const exchange = new ModelExchange(this, request, payer, call);
    exchange.start();
    if (exchange.permit?.wouldRefuse !== undefined) experience.wouldRefuse++;
    if (crowd.patienceMs === undefined) return;
    this.clock.after(crowd.patienceMs(), () => {
      call.end(0);
      exchange.abandon();
    });
  }
}
