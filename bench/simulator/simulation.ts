import { Admission } from '../../src/admission/admission.ts';
import type { Ticket } from '../../src/admission/ticket.ts';
import type { Payer, SeatRange } from '../../src/policy/tenant.ts';
import type { Pace } from '../scenario/scenario.ts';
import type { ModelRequest } from './model-requests.ts';
import { ModelServer, type ServerModel } from './model-server.ts';
import { seededRandom } from './seeded-random.ts';
import { VirtualClock } from './virtual-clock.ts';

export const TWO_CORE_SERVER: ServerModel = {
  cores: 2,
  networkMs: 1,
  etcdNetworkMs: 0.3,
  etcdParallelism: 32,
  innerSeats: Infinity,
};
const ABANDONED_GRACE_MS = 500;
const PROBE_EFFORT = { cpuMs: 0.8, etcdMs: 0.2, isWrite: false };
/** What the proxy and the sockets take of a reply before a slow reader holds it up. */
const RUN_AHEAD_BYTES = 256 * 1024;

/** Like clients. */
export interface Crowd {
  readonly pace: Pace;
  /** The next request, and who pays for it. Without a payer it goes straight to the server. */
  next(): { readonly request: ModelRequest; readonly payer: Payer | undefined };
  readonly readBytesPerSecond?: number | undefined;
  /** How long the next request's client waits before it leaves. */
  patienceMs?(): number;
}

/** What a crowd has seen since the experience was last reset. */
export class Experience {
  latenciesMs: number[] = [];
  cpuMs = 0;
  refused = 0;
  wouldRefuse = 0;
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

interface Caller {
  readonly readBytesPerSecond?: number | undefined;
  readonly hasLeft?: () => boolean;
  readonly sent?: () => void;
  readonly served: () => void;
  readonly refused: (pauseMs: number) => void;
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
  private readonly experiences = new Set<Experience>();

  constructor({ seed, seats, server, beside }: SimulationOptions) {
    const clock = (this.clock = beside?.clock ?? new VirtualClock());
    this.random = beside?.random ?? seededRandom(seed);
    this.server = beside?.server ?? new ModelServer(clock, { ...TWO_CORE_SERVER, ...server });
    this.admission = new Admission({
      seats,
      clock,
      random: this.random,
      probe: (done) => this.server.serveExempt(PROBE_EFFORT, () => done({ ownBusyMs: 0 })),
    });
    // A proxy has usually seen its server idle before the load comes.
    if (beside === undefined) clock.advance(1000);
  }

  /** The crowd sends until its experience's `isStopped` is set. */
  add(crowd: Crowd, experience = new Experience()): Experience {
    this.experiences.add(experience);
    const { pace } = crowd;
    const sendAgain = (): void => {
      if (experience.isStopped) return;
      if (pace.loop === 'open') this.clock.after(1000 / pace.perSecond, sendAgain);
      this.send(crowd, experience, (pauseMs) => {
        if (pace.loop === 'closed') this.clock.after(pauseMs, sendAgain);
      });
    };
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

  private send(crowd: Crowd, experience: Experience, ended: (pauseMs: number) => void): void {
    const { request, payer } = crowd.next();
    const sentMs = this.clock.nowMs();
    const pending = { sentMs };
    experience.unanswered.add(pending);
    let hasEnded = false;
    const end = (pauseMs: number): void => {
      experience.unanswered.delete(pending);
      if (!hasEnded) ended(pauseMs);
      hasEnded = true;
    };
    const served = (): void => {
      experience.unanswered.delete(pending);
      experience.cpuMs += request.cpuMs;
      if (!hasEnded) experience.latenciesMs.push(this.clock.nowMs() - sentMs);
      if (!request.staysOpen) end(0);
    };
    let isSent = false;
    const ticket = this.exchange(request, payer, {
      readBytesPerSecond: crowd.readBytesPerSecond,
      hasLeft: () => hasEnded,
      sent: () => (isSent = true),
      served,
      refused: (pauseMs) => {
        experience.refused++;
        experience.vainWaitsMs.push(this.clock.nowMs() - sentMs);
        end(pauseMs);
      },
    });
    if (ticket?.wouldRefuse !== undefined) experience.wouldRefuse++;
    if (crowd.patienceMs === undefined) return;
    this.clock.after(crowd.patienceMs(), () => {
      end(0);
      if (ticket === undefined) return;
      // As the relay does, which lets a short request that has been sent run on for a moment.
      const runsOn = isSent && request.info.lifetime === 'short';
      this.clock.after(runsOn ? ABANDONED_GRACE_MS : 0, () => ticket.settle('aborted'));
    });
  }

  private exchange(
    request: ModelRequest,
    payer: Payer | undefined,
    { readBytesPerSecond, hasLeft, sent, served, refused }: Caller,
  ): Ticket | undefined {
    const relay = (ticket?: Ticket): void => {
      sent?.();
      const finish = (): void => {
        if (!request.staysOpen) ticket?.settle(hasLeft?.() ? 'aborted' : 'completed');
        served();
      };
      this.serve(request, payer, () => {
        ticket?.replyStarted(200, false);
        if (!request.staysOpen) ticket?.carried(request.replyBytes);
        if (readBytesPerSecond === undefined) finish();
        else {
          if (request.replyBytes > RUN_AHEAD_BYTES) ticket?.readerBlocked(true);
          this.clock.after((1000 * request.replyBytes) / readBytesPerSecond, finish);
        }
      });
    };
    if (payer === undefined) {
      relay();
      return undefined;
    }
    return this.admission.admit(
      { payer, request: request.info, bodyBytes: 0, userAgent: 'evenkeel-bench' },
      { seated: relay, refused: ({ retryAfterSeconds = 1 }) => refused(retryAfterSeconds * 1000) },
    );
  }

  private serve(request: ModelRequest, payer: Payer | undefined, done: () => void): void {
    const { webhookMs, callback, etcdMs, isWrite } = request;
    const hook = (resume: () => void): void => {
      this.clock.after(webhookMs, () => {
        if (callback === undefined) resume();
        else this.exchange(callback, payer, { served: resume, refused: resume });
      });
    };
    // Equal costs would make clients march in step, which real ones never do.
    const cpuMs = request.cpuMs * (0.5 + this.random());
    this.server.serve({ cpuMs, etcdMs, isWrite, hook: webhookMs > 0 ? hook : undefined }, done);
  }
}
