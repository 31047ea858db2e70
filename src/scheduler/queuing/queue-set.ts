import { Usage } from '../usage.ts';
import { Fifo, type FifoEntry, type FifoKind } from './fifo.ts';
import { dealHand } from './shuffle-shard.ts';
import { VirtualTimeQueue } from './virtual-time-queue.ts';

export interface Sharding {
  readonly queues: number;
  readonly handSize: number;
}

const FIFO_OF_KIND: Readonly<Record<FifoKind, number>> = {
  read: 0,
  write: 1,
  heavy: 2,
  stalled: 3,
};
const FIFOS_PER_QUEUE = 4;
const MAX_FLOWS = 1024;
/** Just enough that a FIFO which was idle goes before the busy ones. */
const FIFO_CREDIT_SEAT_MS = 50;

/** What is remembered of a flow. */
class Flow<T extends FifoEntry> {
  /** Reads and writes count apart, so that a flow's own GETs do not hold up its lease renewals. */
  readonly readUsage = new Usage();
  readonly writeUsage = new Usage();
  lastFifo: Fifo<T> | undefined;

  constructor(
    readonly name: string,
    readonly hand: readonly number[],
  ) {}
}

/** The shuffle-sharded queues in which the flows of one node wait, and their fair order. */
export class QueueSet<T extends FifoEntry> extends VirtualTimeQueue<Fifo<T>> {
  /** The usage of the flow to which a typical light request belongs. */
  typicalFlowSeats = 0;
  private length = 0;
  private lastFlow: Flow<T> | undefined;
  private areStalledFifosOpen = true;
  private turn = 0;
  /** Those that have ever been used. */
  private readonly fifos = new Map<number, Fifo<T>>();
  private readonly flows = new Map<string, Flow<T>>();

  constructor(public sharding: Sharding) {
    super();
  }

  reshard(sharding: Sharding): void {
    const { queues, handSize } = this.sharding;
    this.sharding = sharding;
    if (queues === sharding.queues && handSize === sharding.handSize) return;
    this.flows.clear();
    this.lastFlow = undefined;
  }

  flowNamed(name: string, salt: number): Flow<T> {
    if (this.lastFlow?.name === name) return this.lastFlow;
    let flow = this.flows.get(name);
    if (flow === undefined) {
      // Usage is learnt again within a second, and all sparse flows share one budget meanwhile.
      if (this.flows.size >= MAX_FLOWS) this.flows.clear();
      flow = new Flow(name, dealHand(name, salt, this.sharding.queues, this.sharding.handSize));
      this.flows.set(name, flow);
    }
    return (this.lastFlow = flow);
  }

  fifoFor(flow: Flow<T>, kind: FifoKind): Fifo<T> {
    // While nothing waits, one FIFO is as good as another.
    if (this.length > 0 || flow.lastFifo?.kind !== kind)
      flow.lastFifo = this.shortestFifo(flow.hand, kind);
    this.clampToVirtualTime(flow.lastFifo, FIFO_CREDIT_SEAT_MS);
    return flow.lastFifo;
  }

  noteFlowServed(flowSeats: number): void {
    this.typicalFlowSeats += (flowSeats - this.typicalFlowSeats) / 16;
  }

  enqueue(request: T, fifo: Fifo<T>): void {
    fifo.append(request);
    this.length++;
    if (fifo.kind !== 'stalled' || this.areStalledFifosOpen) this.join(fifo, FIFO_CREDIT_SEAT_MS);
  }

  dequeue(request: T): void {
    const { fifo } = request;
    if (fifo === undefined) return;
    fifo.unlink(request);
    this.length--;
    if (fifo.length === 0) this.leave(fifo);
  }

  /** Lets the stalled FIFOs compete with the other FIFOs, or takes them out of the order. */
  openStalledFifos(areOpen: boolean): void {
    if (areOpen === this.areStalledFifosOpen) return;
    this.areStalledFifosOpen = areOpen;
    for (const fifo of this.fifos.values()) {
      if (fifo.kind !== 'stalled' || fifo.length === 0) continue;
      if (areOpen) this.join(fifo, FIFO_CREDIT_SEAT_MS);
      else this.leave(fifo);
    }
  }

  fullestFifo(): Fifo<T> | undefined {
    let fullest: Fifo<T> | undefined;
    for (const fifo of this.fifos.values())
      if (fifo.length > (fullest?.length ?? 0)) fullest = fifo;
    return fullest;
  }

  collectRequests(requests: T[]): void {
    for (const fifo of this.fifos.values()) {
      for (let request = fifo.head; request !== undefined; request = request.next)
        requests.push(request);
    }
  }

  /** The one in which a request would start soonest. Those with nothing in the way take turns. */
  private shortestFifo(hand: readonly number[], kind: FifoKind): Fifo<T> {
    const firstCard = (this.turn = (this.turn + 1) % hand.length);
    let best = this.fifoOf(hand[firstCard] ?? 0, kind);
    for (let card = 1; card < hand.length && this.seatMsAheadIn(best) > 0; card++) {
      const fifo = this.fifoOf(hand[(firstCard + card) % hand.length] ?? 0, kind);
      if (this.seatMsAheadIn(fifo) < this.seatMsAheadIn(best)) best = fifo;
    }
    return best;
  }

  /** An empty FIFO may still be in debt for many requests that it started at once. */
  private seatMsAheadIn(fifo: Fifo<T>): number {
    return fifo.waitingSeatMs + Math.max(0, this.debtSeatMs(fifo));
  }

  private fifoOf(queue: number, kind: FifoKind): Fifo<T> {
    const index = queue * FIFOS_PER_QUEUE + FIFO_OF_KIND[kind];
    let fifo = this.fifos.get(index);
    if (fifo === undefined) this.fifos.set(index, (fifo = new Fifo(kind)));
    return fifo;
  }
}
