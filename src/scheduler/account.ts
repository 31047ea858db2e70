import type { Claim, JobKind } from './claim.ts';
import { Competitor, FairOrder } from './fair-order.ts';
import { Lane } from './lane.ts';
import { dealHand } from './shuffle-shard.ts';
import { Usage } from './usage.ts';

export interface Terms {
  readonly shares: number;
  readonly exempt: boolean;
  readonly queues: number;
  readonly handSize: number;
  readonly maxQueued: number;
}

type LaneKind = JobKind | 'siding';

const LANE_OF_KIND: Readonly<Record<LaneKind, number>> = { read: 0, write: 1, heavy: 2, siding: 3 };
const LANES_PER_QUEUE = 4;
const MAX_FLOWS = 1024;
/** Just enough that a lane which was idle goes before the busy ones. */
const LANE_CREDIT_SEAT_MS = 50;

/** One tenant's standing, and the shuffle-sharded queues in which its flows wait. */
export class Account extends Competitor {
  queued = 0;
  lightQueued = 0;
  /** Seats held now, on headroom or exempt too, but not parked ones. */
  seats = 0;
  usedSeatMs = 0;
  headroomJobs = 0;
  parkedSeats = 0;
  /** Seats, parked or not, of the jobs in the server that have stalled or tend to. */
  stallingSeats = 0;
  readonly lightUsage = new Usage();
  readonly headroomUsage = new Usage();
  /** The usage of the flow to which a typical light job belongs. */
  typicalFlowSeats = 0;
  readonly order = new FairOrder<Lane>();
  /** The sidings that hold jobs, in the order or not. */
  private readonly sidings = new Set<Lane>();
  private areSidingsOpen = true;
  private readonly lanes: (Lane | undefined)[] = [];
  private readonly readUsageByFlow = new Map<string, Usage>();
  private readonly writeUsageByFlow = new Map<string, Usage>();
  private turn = 0;

  constructor(public terms: Terms) {
    super();
    this.weight = terms.shares;
  }

  /** The lane in the flow's hand with the least waiting work. Empty ones take turns. */
  laneFor(flow: string, kind: LaneKind, salt: number): Lane {
    const hand = dealHand(flow, salt, this.terms.queues, this.terms.handSize);
    const firstCard = (this.turn = (this.turn + 1) % hand.length);
    let best = this.laneOf(hand[firstCard] ?? 0, kind);
    for (let card = 1; card < hand.length && best.length > 0; card++) {
      const lane = this.laneOf(hand[(firstCard + card) % hand.length] ?? 0, kind);
      if (lane.length === 0 || lane.waitingSeatMs < best.waitingSeatMs) best = lane;
    }
    this.order.catchUp(best, LANE_CREDIT_SEAT_MS);
    return best;
  }

  /** A flow's reads and writes count apart, so that its own GETs do not hold up its lease renewals. */
  usageOf(flow: string, kind: 'read' | 'write'): Usage {
    const byFlow = kind === 'read' ? this.readUsageByFlow : this.writeUsageByFlow;
    let usage = byFlow.get(flow);
    if (usage === undefined) {
      // Usage is learnt again within a second, and all sparse flows share one budget meanwhile.
      if (byFlow.size >= MAX_FLOWS) byFlow.clear();
      byFlow.set(flow, (usage = new Usage()));
    }
    return usage;
  }

  enqueue(claim: Claim, lane: Lane): void {
    lane.append(claim);
    this.queued++;
    if (claim.job.kind !== 'heavy') this.lightQueued++;
    if (lane.isSiding) this.sidings.add(lane);
    if (!lane.isSiding || this.areSidingsOpen) this.order.join(lane, LANE_CREDIT_SEAT_MS);
  }

  dequeue(claim: Claim): void {
    const { lane } = claim;
    if (lane === undefined) return;
    lane.unlink(claim);
    this.queued--;
    if (claim.job.kind !== 'heavy') this.lightQueued--;
    if (lane.length > 0) return;
    this.order.leave(lane);
    if (lane.isSiding) this.sidings.delete(lane);
  }

  /** Lets the sidings compete with the other lanes, or takes them out of their order. */
  openSidings(areOpen: boolean): void {
    if (areOpen === this.areSidingsOpen) return;
    this.areSidingsOpen = areOpen;
    for (const siding of this.sidings) {
      if (areOpen) this.order.join(siding, LANE_CREDIT_SEAT_MS);
      else this.order.leave(siding);
    }
  }

  fullestLane(): Lane | undefined {
    let fullest: Lane | undefined;
    for (const lane of this.busyLanes()) if (lane.length > (fullest?.length ?? 0)) fullest = lane;
    return fullest;
  }

  waitingClaims(): Claim[] {
    const claims: Claim[] = [];
    for (const lane of this.busyLanes()) {
      for (let claim = lane.head; claim !== undefined; claim = claim.next) claims.push(claim);
    }
    return claims;
  }

  private busyLanes(): readonly Lane[] {
    return this.areSidingsOpen ? this.order.waiting : [...this.order.waiting, ...this.sidings];
  }

  private laneOf(queue: number, kind: LaneKind): Lane {
    return (this.lanes[queue * LANES_PER_QUEUE + LANE_OF_KIND[kind]] ??= new Lane(
      kind === 'siding',
    ));
  }
}
