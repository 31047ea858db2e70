import type { GroupAllocation } from '../../admission/tenant-state.ts';
import { HEAVY_WIDTH } from '../../scheduler/seats.ts';
import type { Report, Want } from '../lease/report.ts';
import { DemandTree } from './demand-tree.ts';
import { sumOf } from './max-min.ts';

/** Whatever the others claim, a replica keeps this much of an even part. */
const LEAST_OF_EVEN_PART = 0.02;
const ROUNDING_SEATS = 1e-6;

/** How the group's seats fall to one replica. */
export interface Split {
  /** Of the group's limit: what its demand has won, and an even part of what nobody wants. */
  readonly part: number;
  readonly heldSeats: number;
  readonly partHeldElsewhere: number;
  /** The shares of the tenants that wait at other replicas. */
  readonly weightElsewhere: number;
  readonly isShortOfSeats: boolean;
  /** Its tenants use little, while others fill the server. */
  readonly isSparse: boolean;
  /** More than one tenant wants seats. */
  readonly isContended: boolean;
  readonly allocation: ReadonlyMap<string, GroupAllocation>;
}

/**
 * Divides the limit among tenants, each tenant's seats among its sub-tenants, and theirs among the
 * replicas at which they ask. Every replica does the same sum, so their parts add up to the whole.
 */
export function splitSeats(limit: number, here: readonly Want[], peers: readonly Report[]): Split {
  const group = DemandTree.of(
    here,
    peers.map(({ wants }) => wants),
  );
  const allocation = new AllocationByTenant();
  for (const tenant of group.branches) {
    for (const node of [tenant, ...tenant.branches]) {
      if (node.ceiling === Infinity || node.name === undefined) continue;
      // A ceiling is divided as if the server had room, or it would hold back a growing limit.
      node.give(Infinity);
      const seatsElsewhere = Math.ceil(node.seats - node.seatsHere - ROUNDING_SEATS);
      if (seatsElsewhere > 0) allocation.of(node.name).seatsElsewhere = seatsElsewhere;
    }
  }
  for (const { name, watches, streams } of peers.flatMap(({ open }) => open)) {
    allocation.of(name).watchesElsewhere += watches;
    allocation.of(name).streamsElsewhere += streams;
  }

  group.give(limit);
  let weightHere = 0;
  let weightElsewhere = 0;
  for (const tenant of group.branches) {
    const partElsewhere = 1 - tenant.seatsHere / tenant.seats;
    if (tenant.demand > tenant.seats + ROUNDING_SEATS && partElsewhere > ROUNDING_SEATS)
      weightElsewhere += tenant.weight * partElsewhere;
    if (!tenant.isWantedHere) continue;
    weightHere += tenant.weight * sharePartOf(tenant);
    for (const node of [tenant, ...tenant.branches.filter(({ name }) => name !== tenant.name)]) {
      if (node.name !== undefined && node.isWantedHere && node.replicas > 1)
        allocation.of(node.name).sharePart = sharePartOf(node);
    }
  }

  const wantedSeats = sumOf(here, ({ seats }) => seats);
  const replicas = peers.length + 1;
  const part = (group.seatsHere + (limit - group.seats) / replicas) / limit;
  const owedSeats = (Math.max(limit, HEAVY_WIDTH) * weightHere) / (weightHere + weightElsewhere);
  return {
    part: Math.min(1, Math.max(part, LEAST_OF_EVEN_PART / replicas)),
    heldSeats: group.seatsHere,
    partHeldElsewhere: Math.max(0, group.seats - group.seatsHere) / limit,
    weightElsewhere,
    isShortOfSeats: wantedSeats > group.seatsHere + HEAVY_WIDTH,
    isSparse: weightElsewhere > 0 && wantedSeats < owedSeats / 2,
    isContended: group.branches.length > 1,
    allocation,
  };
}

type DraftAllocation = { -readonly [Key in keyof GroupAllocation]: number };

class AllocationByTenant extends Map<string, DraftAllocation> {
  of(name: string): DraftAllocation {
    let allocation = this.get(name);
    if (allocation === undefined) {
      allocation = { sharePart: 1, seatsElsewhere: 0, watchesElsewhere: 0, streamsElsewhere: 0 };
      this.set(name, allocation);
    }
    return allocation;
  }
}

/** A tenant that floods another replica keeps enough weight here for its quiet users. */
function sharePartOf({ seats, seatsHere, replicas }: DemandTree): number {
  return Math.min(1, Math.max(seats > 0 ? seatsHere / seats : 0, 1 / replicas));
}
