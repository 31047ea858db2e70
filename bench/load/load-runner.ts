import type { Load, RequestKind } from '../scenario/scenario.ts';
import { callMaker, type Call } from './calls.ts';
import { Operation, type Failure, type OperationOwner } from './operation.ts';
import type { LoadPlan, Plan } from './plan.ts';
import { Recorder, REQUEST_TIMEOUT_MS, type LoadMeasurement, type RetryCause } from './recorder.ts';
import { ask, openTransport, type Headers, type PortPicker, type Transport } from './transport.ts';

const PAUSE_AFTER_FAILURE_MS = 1000;
const MAX_OPEN_LOOP_BACKLOG = 5000;
const RAMP_MS_PER_CLIENT = 1;
const OPEN_LOOP_CONNECTIONS = 16;
const MAX_PREPARED_CONNECTIONS = 256;
/** Timers are only good to a millisecond, which would otherwise be added to every latency. */
const SEND_EARLY_MS = 2;
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;

/** One copy of the tenant: its identities' headers, and whose turn it is. */
interface Sender {
  readonly identities: readonly Headers[];
  turn: number;
}

/** Sends one load, from `start` until `stop`. */
export class LoadRunner implements OperationOwner {
  readonly transport: Transport;
  readonly readBytesPerSecond: number | undefined;
  readonly load: Load;
  private readonly plan: Plan;
  private readonly senders: readonly Sender[];
  private readonly recorder: Recorder;
  private readonly callFor: (kind: RequestKind) => Call;
  private readonly kinds: readonly RequestKind[];
  /** In the order sent, so the oldest comes first. */
  private readonly waiting = new Map<Operation, Sender>();
  private readonly openWatches = new Map<Operation, Sender>();
  private readonly timers = new Set<NodeJS.Timeout>();
  private originMs = 0;
  private sent = 0;

  constructor(plan: Plan, { load, route, tokens }: LoadPlan, pickPort?: PortPicker) {
    this.plan = plan;
    this.load = load;
    const readsSlowly = load.readBytesPerSecond !== undefined;
    this.transport = openTransport(route, plan.protocol, { pickPort, readsSlowly });
    this.readBytesPerSecond = load.readBytesPerSecond;
    this.recorder = new Recorder(plan.durationMs, load.pace.loop);
    this.callFor = callMaker(plan.objects);
    this.kinds = load.mix.flatMap(({ kind, weight }) => new Array<RequestKind>(weight).fill(kind));
    this.senders = tokens.map((ofCopy) => ({
      identities: ofCopy.map((token) => headersFor(token, plan.gzip)),
      turn: 0,
    }));
  }

  /** Shows that the target serves this load, and opens connections, lest handshakes fill a short run. */
  async prepare(): Promise<void> {
    const { pace } = this.load;
    const identities = this.senders.flatMap((sender) => sender.identities);
    const clients =
      pace.loop === 'open' ? OPEN_LOOP_CONNECTIONS : pace.inFlight * this.senders.length;
    const responses = await Promise.all(
      Array.from({ length: Math.min(clients, MAX_PREPARED_CONNECTIONS) }, (_, at) =>
        ask(this.transport, this.callFor('get'), identities[at % identities.length] ?? {}),
      ),
    );
    const bad = responses.find(({ status }) => status !== 200 && status !== 429);
    if (bad) throw new Error(`status ${bad.status}: ${bad.text}`);
  }

  start(): void {
    const { warmUpMs } = this.plan;
    const { pace } = this.load;
    this.originMs = performance.now() + warmUpMs;
    this.expireOverdue();
    if (pace.loop === 'open') {
      this.sendOnSchedule(-warmUpMs, 1000 / (pace.perSecond * this.senders.length));
      return;
    }
    const clients = Array.from({ length: pace.inFlight }, () => this.senders).flat();
    const gapMs = Math.min(RAMP_MS_PER_CLIENT, warmUpMs / 2 / clients.length);
    clients.forEach((sender, at) => this.after(at * gapMs, () => this.send(sender)));
  }

  /** True once the measured time is over and none of its requests still waits. */
  isSettled(): boolean {
    const nowMs = this.nowMs();
    const isMeasured = ({ intent }: Operation): boolean =>
      this.recorder.measures(intent.sentMs, nowMs);
    return nowMs >= this.plan.durationMs && ![...this.waiting.keys()].some(isMeasured);
  }

  stop(): LoadMeasurement {
    const nowMs = this.nowMs();
    for (const timer of this.timers) clearTimeout(timer);
    for (const { intent } of this.waiting.keys()) {
      this.recorder.record('unfinished', intent.sentMs, nowMs);
    }
    for (const operation of [...this.waiting.keys(), ...this.openWatches.keys()]) {
      operation.cancel();
    }
    this.transport.close();
    return this.recorder.result(this.openWatches.size);
  }

  onSetback(setback: RetryCause): void {
    this.recorder.noteSetback(setback, this.nowMs());
  }

  onCompleted(operation: Operation): void {
    const sender = this.waiting.get(operation);
    if (!sender) return;
    this.waiting.delete(operation);
    this.recorder.record('completed', operation.intent.sentMs, this.nowMs());
    if (this.kinds[0] === 'open-watch') {
      this.openWatches.set(operation, sender);
      return;
    }
    if (operation.intent.events !== undefined) operation.cancel();
    if (this.load.pace.loop === 'closed') this.send(sender);
  }

  onFailed(operation: Operation, { reason }: Failure): void {
    this.giveUp(operation, 'failed', reason);
  }

  private giveUp(operation: Operation, outcome: 'failed' | 'timedOut', reason?: string): void {
    const sender = this.waiting.get(operation) ?? this.openWatches.get(operation);
    if (!sender) return;
    this.waiting.delete(operation);
    this.openWatches.delete(operation);
    operation.cancel();
    this.recorder.record(outcome, operation.intent.sentMs, this.nowMs(), reason);
    if (this.load.pace.loop === 'closed') {
      this.after(PAUSE_AFTER_FAILURE_MS, () => this.send(sender));
    }
  }

  private sendOnSchedule(firstDueMs: number, gapMs: number): void {
    let dueMs = firstDueMs;
    // Fixed beforehand: if sending is slower than the schedule, responses must still get their turn.
    const untilMs = this.nowMs() + SEND_EARLY_MS;
    for (; dueMs <= untilMs; dueMs += gapMs) {
      const sender = this.senders[this.sent % this.senders.length];
      if (sender && this.waiting.size < MAX_OPEN_LOOP_BACKLOG) this.send(sender, dueMs);
      else this.recorder.record('failed', dueMs, this.nowMs(), 'too many requests waiting');
    }
    this.after(dueMs - this.nowMs() - SEND_EARLY_MS, () => this.sendOnSchedule(dueMs, gapMs));
  }

  private send(sender: Sender, dueMs = Infinity): void {
    // Multiples of the golden ratio spread the kinds evenly, and alike in every run.
    const pick = (this.sent++ * GOLDEN_RATIO) % 1;
    const kind = this.kinds[Math.floor(pick * this.kinds.length)] ?? 'get';
    const operation = new Operation(this, {
      call: this.callFor(kind),
      headers: sender.identities[sender.turn++ % sender.identities.length] ?? {},
      sentMs: Math.min(dueMs, this.nowMs()),
      events: this.eventsToAwait(kind),
    });
    this.waiting.set(operation, sender);
    operation.send();
  }

  private eventsToAwait(kind: RequestKind): number | undefined {
    if (kind === 'watch-replay') return this.plan.objects.count;
    return kind === 'open-watch' ? 1 : undefined;
  }

  private expireOverdue(): void {
    for (const operation of this.waiting.keys()) {
      if (this.nowMs() - operation.intent.sentMs < REQUEST_TIMEOUT_MS) break;
      this.giveUp(operation, 'timedOut');
    }
    this.after(250, () => this.expireOverdue());
  }

  private after(delayMs: number, run: () => void): void {
    const fire = (): void => {
      this.timers.delete(timer);
      run();
    };
    const timer = setTimeout(fire, Math.max(1, delayMs));
    this.timers.add(timer);
  }

  private nowMs(): number {
    return performance.now() - this.originMs;
  }
}

export function headersFor(token: string, gzip = false): Headers {
  return {
    authorization: `Bearer ${token}`,
    accept: 'application/json',
    'content-type': 'application/json',
    'user-agent': 'evenkeel-bench',
    ...(gzip && { 'accept-encoding': 'gzip' }),
  };
}
