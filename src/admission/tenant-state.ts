import { REMAINDER_SHARES, type Tenant } from '../policy/tenant.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { HEAVY_WIDTH } from '../scheduler/seats.ts';
import { SchedulerNode, SeatQuota, type NodeConfig } from '../scheduler/tree.ts';
import type { TenantSnapshot } from '../telemetry/tenant-metrics.ts';
import { FLOWS_AT_THEIR_LIMIT, OpenCount } from './open-count.ts';

/** Idle side nodes keep their debts until there are this many, or twice as many as are busy. */
const SIDE_NODES_KEPT = 1024;

/** What a tenant's work at the other replicas of a group leaves it at this one. */
export interface GroupAllocation {
  /** Its weight here is its shares times this. */
  readonly sharePart: number;
  readonly seatsElsewhere: number;
  readonly watchesElsewhere: number;
  readonly streamsElsewhere: number;
}

export const ALONE: GroupAllocation = {
  sharePart: 1,
  seatsElsewhere: 0,
  watchesElsewhere: 0,
  streamsElsewhere: 0,
};

/** A tenant's demand at this replica, without its sub-tenants'. */
export interface TenantLoad {
  readonly tenant: Tenant;
  /** Since the loads were last taken; 0 if it takes no seats from others. */
  readonly usedSeatMs: number;
  readonly waitingSeats: number;
  readonly watches: number;
  readonly streams: number;
}

/** All that admission keeps about one tenant. The open counts include its sub-tenants'. */
export class TenantState {
  readonly node: SchedulerNode;
  readonly waiting: OpenCount;
  readonly watches: OpenCount;
  readonly streams: OpenCount;
  /** The requests that observe mode has let into the server, and that still hold seats. */
  readonly observed: OpenCount;
  /** Requests not yet settled that it pays for or limits. A departed tenant's state stays for them. */
  open = 0;
  heldSeatMs = 0;
  workSeatMs = 0;
  group = ALONE;
  private reportedSeatMs = 0;
  private subs: Set<TenantState> | undefined;
  /** For a shared tenant, one in each tenant that it works for. For `default`, one for each flow. */
  private sideNodes: Map<TenantState | string, SchedulerNode> | undefined;
  private sideNodesKept = SIDE_NODES_KEPT;

  constructor(
    public tenant: Tenant,
    readonly parent: TenantState | undefined,
    private readonly scheduler: Scheduler,
  ) {
    const { limitsPerFlow } = tenant;
    this.waiting = new OpenCount(limitsPerFlow, parent?.waiting);
    this.watches = new OpenCount(limitsPerFlow, parent?.watches);
    this.streams = new OpenCount(limitsPerFlow, parent?.streams);
    this.observed = new OpenCount(limitsPerFlow, parent?.observed);
    const quota = new SeatQuota(this.maxSeats, parent?.node.quota);
    this.node = parent
      ? scheduler.addChild(parent.node, this.config, quota)
      : new SchedulerNode(this.config, quota);
    if (parent) (parent.subs ??= new Set()).add(this);
  }

  get isObserved(): boolean {
    return this.tenant.mode === 'observe';
  }

  /** Of those under its limits, the node in which most requests wait. */
  get fullestNode(): SchedulerNode {
    let fullest = this.node;
    if (this.tenant.limitsPerFlow) return fullest;
    for (const node of this.sideNodes?.values() ?? [])
      if (node.queued > fullest.queued) fullest = node;
    return fullest;
  }

  get snapshot(): TenantSnapshot {
    return {
      tenant: this.tenant.name,
      queued: this.own(({ node }) => node.queued),
      seats: this.own(({ node }) => node.seats),
      parkedSeats: this.own(({ node }) => node.parkedSeats),
      seatSeconds: this.heldSeatMs / 1000,
      workSeconds: this.workSeatMs / 1000,
      watches: this.own(({ watches }) => watches.total),
      streams: this.own(({ streams }) => streams.total),
    };
  }

  private get config(): NodeConfig {
    const { shares, exempt, queuing } = this.tenant;
    const { queues, handSize } = queuing;
    const isExempt = exempt || this.isObserved;
    return { shares: shares * this.group.sharePart, isExempt, queues, handSize };
  }

  private get sideConfig(): NodeConfig {
    return { ...this.config, shares: this.parent ? this.tenant.shares : REMAINDER_SHARES };
  }

  private get maxFlowSeats(): number {
    return this.isObserved ? Infinity : this.tenant.limits.seats;
  }

  private get maxSeats(): number {
    const seats = this.maxFlowSeats * (this.tenant.limitsPerFlow ? FLOWS_AT_THEIR_LIMIT : 1);
    return Math.max(1, seats - this.group.seatsElsewhere);
  }

  /** Where a request waits that is under this tenant's limits and spends the share of `payer`. */
  nodeFor(payer: TenantState, flow: string): SchedulerNode {
    const { node, scheduler } = this;
    const needsOwnQuota = this.tenant.limitsPerFlow && this.maxFlowSeats < Infinity;
    if (payer === this && !needsOwnQuota) return node;
    const key = payer === this ? flow : payer;
    // Sub-tenants divide the one part that their parent has in a host.
    const host = this.parent?.nodeFor(payer, flow) ?? payer.node;
    const known = this.sideNodes?.get(key);
    if (known?.parent === host) return known;
    const quota = payer === this ? new SeatQuota(this.maxFlowSeats, node.quota) : node.quota;
    const added = scheduler.addChild(host, this.sideConfig, quota);
    this.forgetIdleSideNodes();
    (this.sideNodes ??= new Map()).set(key, added);
    return added;
  }

  configure(tenant: Tenant, group: GroupAllocation): void {
    if (tenant === this.tenant && group === this.group) return;
    const hasNewTenant = tenant !== this.tenant;
    this.tenant = tenant;
    this.group = group;
    this.scheduler.configure(this.node, this.config, this.maxSeats);
    if (!hasNewTenant) return;
    for (const node of this.sideNodes?.values() ?? []) {
      const hasOwnQuota = node.quota !== this.node.quota;
      this.scheduler.configure(
        node,
        this.sideConfig,
        hasOwnQuota ? this.maxFlowSeats : this.maxSeats,
      );
    }
  }

  countOpen(change: 1 | -1): void {
    this.open += change;
    this.parent?.countOpen(change);
  }

  takeLoad(): TenantLoad | undefined {
    const usedSeatMs = this.heldSeatMs - this.reportedSeatMs;
    if (usedSeatMs === 0 && this.open === 0) return undefined;
    this.reportedSeatMs = this.heldSeatMs;
    return {
      tenant: this.tenant,
      usedSeatMs: this.node.top.isExempt ? 0 : usedSeatMs,
      waitingSeats: this.own(
        ({ node: { queued, lightQueued } }) => lightQueued + (queued - lightQueued) * HEAVY_WIDTH,
      ),
      watches: this.own(({ watches }) => watches.total),
      streams: this.own(({ streams }) => streams.total),
    };
  }

  close(): void {
    this.parent?.subs?.delete(this);
  }

  private own(count: (state: TenantState) => number): number {
    let own = count(this);
    for (const sub of this.subs ?? []) own -= count(sub);
    return own;
  }

  private forgetIdleSideNodes(): void {
    const { sideNodes } = this;
    if (sideNodes === undefined || sideNodes.size < this.sideNodesKept) return;
    for (const [key, node] of sideNodes) if (node.isIdle) sideNodes.delete(key);
    this.sideNodesKept = Math.max(SIDE_NODES_KEPT, 2 * sideNodes.size);
  }
}
