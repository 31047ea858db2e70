import type { Claim } from '../queued-request.ts';
import { FairOrder } from './virtual-time-queue.ts';
import { Lane, type LaneKind } from './fifo.ts';
import { dealHand } from './shuffle-shard.ts';
import { Usage } from '../usage.ts';

export interface Sharding {
  readonly queues: number;
  readonly handSize: number;
}

const LANE_OF_KIND: Readonly<Record<LaneKind, number>> = { read: 0, write: 1, heavy: 2, siding: 3 };
const LANES_PER_QUEUE = 4;
const MAX_FLOWS = 1024;
/** Just enough that a lane which was idle goes before the busy ones. */
const LANE_CREDIT_SEAT_MS = 50;

/** What is remembered of a flow. */
export class Flow {
  /** Reads and writes count apart, so that a flow's own GETs do not hold up its lease renewals. */
  readonly readUsage = new Usage();
  readonly writeUsage = new Usage();
  lastLane: Lane | undefined;

  constructor(
    readonly name: string,
    readonly hand: readonly number[],
  ) {}
}

/** The shuffle-sharded queues in which the flows of one account wait, and their fair order. */
export class Queues extends FairOrder<Lane> {
  /** The usage of the flow to which a typical light job belongs. */
  typicalFlowSeats = 0;
  private length = 0;
  private lastFlow: Flow | undefined;
  private areSidingsOpen = true;
  private turn = 0;
  /** Those that have ever been used. */
  private readonly lanes = new Map<number, Lane>();
  private readonly flows = new Map<string, Flow>();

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

  flowNamed(name: string, salt: number): Flow {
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

  laneFor(flow: Flow, kind: LaneKind): Lane {
    // While nothing waits, one lane is as good as another.
    if (this.length > 0 || flow.lastLane?.kind !== kind)
      flow.lastLane = this.shortestLane(flow.hand, kind);
    this.catchUp(flow.lastLane, LANE_CREDIT_SEAT_MS);
    return flow.lastLane;
  }

  noteFlowServed(flowSeats: number): void {
    this.typicalFlowSeats += (flowSeats - this.typicalFlowSeats) / 16;
  }

  enqueue(claim: Claim, lane: Lane): void {
    lane.append(claim);
    this.length++;
    if (lane.kind !== 'siding' || this.areSidingsOpen) this.join(lane, LANE_CREDIT_SEAT_MS);
  }

  dequeue(claim: Claim): void {
    const { lane } = claim;
    if (lane === undefined) return;
    lane.unlink(claim);
    this.length--;
    if (lane.length === 0) this.leave(lane);
  }

  /** Lets the sidings compete with the other lanes, or takes them out of the order. */
  openSidings(areOpen: boolean): void {
    if (areOpen === this.areSidingsOpen) return;
    this.areSidingsOpen = areOpen;
    for (const lane of this.lanes.values()) {
      if (lane.kind !== 'siding' || lane.length === 0) continue;
      if (areOpen) this.join(lane, LANE_CREDIT_SEAT_MS);
      else this.leave(lane);
    }
  }

  fullestLane(): Lane | undefined {
    let fullest: Lane | undefined;
    for (const lane of this.lanes.values())
      if (lane.length > (fullest?.length ?? 0)) fullest = lane;
    return fullest;
  }

  collectClaims(claims: Claim[]): void {
    for (const lane of this.lanes.values()) {
      for (let claim = lane.head; claim !== undefined; claim = claim.next) claims.push(claim);
    }
  }

  /** The one in which a job would start soonest. Those with nothing in the way take turns. */
  private shortestLane(hand: readonly number[], kind: LaneKind): Lane {
    const firstCard = (this.turn = (this.turn + 1) % hand.length);
    let best = this.laneOf(hand[firstCard] ?? 0, kind);
    for (let card = 1; card < hand.length && this.seatMsAheadIn(best) > 0; card++) {
      const lane = this.laneOf(hand[(firstCard + card) % hand.length] ?? 0, kind);
      if (this.seatMsAheadIn(lane) < this.seatMsAheadIn(best)) best = lane;
    }
    return best;
  }

  /** An empty lane may still be in debt for many jobs that it started at once. */
  private seatMsAheadIn(lane: Lane): number {
    return lane.waitingSeatMs + Math.max(0, this.debtSeatMs(lane));
  }

  private laneOf(queue: number, kind: LaneKind): Lane {
    const index = queue * LANES_PER_QUEUE + LANE_OF_KIND[kind];
    let lane = this.lanes.get(index);
    if (lane === undefined) this.lanes.set(index, (lane = new Lane(kind)));
    return lane;
  }
}
