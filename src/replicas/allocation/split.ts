import type { GroupTerms } from '../../admission/tenant-state.ts';
import { HEAVY_WIDTH } from '../../scheduler/seats.ts';
import { ClaimTree } from './demand-tree.ts';
import { sumOf } from './max-min.ts';
import type { Report, Want } from '../lease/report.ts';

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
  readonly terms: ReadonlyMap<string, GroupTerms>;
}

/**
 * Divides the limit among tenants, each tenant's seats among its sub-tenants, and theirs among the
 * replicas at which they ask. Every replica does the same sum, so their parts add up to the whole.
 */
export function splitSeats(limit: number, here: readonly Want[], peers: readonly Report[]): Split {
  const group = ClaimTree.of(
    here,
    peers.map(({ wants }) => wants),
  );
  const terms = new TermsByTenant();
  for (const tenant of group.branches) {
    for (const claim of [tenant, ...tenant.branches]) {
      if (claim.ceiling === Infinity || claim.name === undefined) continue;
      // A ceiling is divided as if the server had room, or it would hold back a growing limit.
      claim.give(Infinity);
      const seatsElsewhere = Math.ceil(claim.seats - claim.seatsHere - ROUNDING_SEATS);
      if (seatsElsewhere > 0) terms.of(claim.name).seatsElsewhere = seatsElsewhere;
    }
  }
  for (const { name, watches, streams } of peers.flatMap(({ open }) => open)) {
    terms.of(name).watchesElsewhere += watches;
    terms.of(name).streamsElsewhere += streams;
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
    for (const claim of [tenant, ...tenant.branches.filter(({ name }) => name !== tenant.name)]) {
      if (claim.name !== undefined && claim.isWantedHere && claim.replicas > 1)
        terms.of(claim.name).sharePart = sharePartOf(claim);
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
    terms,
  };
}

type DraftTerms = { -readonly [Key in keyof GroupTerms]: number };

class TermsByTenant extends Map<string, DraftTerms> {
  of(name: string): DraftTerms {
    let terms = this.get(name);
    if (terms === undefined) {
      terms = { sharePart: 1, seatsElsewhere: 0, watchesElsewhere: 0, streamsElsewhere: 0 };
      this.set(name, terms);
    }
    return terms;
  }
}

/** A tenant that floods another replica keeps enough weight here for its quiet users. */
function sharePartOf({ seats, seatsHere, replicas }: ClaimTree): number {
  return Math.min(1, Math.max(seats > 0 ? seatsHere / seats : 0, 1 / replicas));
}
