import { REMAINDER_SHARES } from '../../policy/tenant.ts';
import type { Want } from '../lease/report.ts';
import { divide, sumOf, type WeightedDemand } from './max-min.ts';

/** One replica's piece of a tenant's demand. The replicas of a tenant weigh the same. */
interface Portion extends WeightedDemand {
  readonly isHere: boolean;
}

/** The group, a tenant in it, or a sub-tenant in that, with the demand of all replicas. */
export class DemandTree implements WeightedDemand {
  weight = Infinity;
  ceiling = Infinity;
  /** No more than the ceiling. */
  demand = 0;
  seats = 0;
  seatsHere = 0;
  isWantedHere = false;
  /** How many replicas have demand for it. */
  replicas = 0;
  readonly branches: DemandTree[] = [];
  private readonly portions: Portion[] = [];
  private branchesByName: Map<string, DemandTree> | undefined;

  private constructor(readonly name: string | undefined) {}

  static of(here: readonly Want[], elsewhere: readonly (readonly Want[])[]): DemandTree {
    const group = new DemandTree(undefined);
    for (const wants of [here, ...elsewhere]) {
      const isHere = wants === here;
      for (const want of wants) {
        const { name, seats, within = [{ name, shares: REMAINDER_SHARES, seats }] } = want;
        const tenant = group.branchFor(want, isHere);
        for (const sub of within) {
          const portion = { weight: 1, demand: sub.seats, seats: 0, isHere };
          tenant.branchFor(sub, isHere).portions.push(portion);
        }
      }
    }
    group.addUpDemand();
    return group;
  }

  /** Hands the seats down to the replicas, as far as they are wanted. */
  give(seats: number): void {
    const { branches, portions } = this;
    this.seats = Math.min(seats, this.demand);
    divide(this.seats, branches.length > 0 ? branches : portions);
    for (const branch of branches) branch.give(branch.seats);
    this.seatsHere =
      sumOf(branches, ({ seatsHere }) => seatsHere) +
      sumOf(portions, ({ seats, isHere }) => (isHere ? seats : 0));
  }

  /** Replicas differ about a tenant while a new policy spreads: the lower settings count. */
  private branchFor({ name, shares, ceiling = Infinity }: Want, isHere: boolean): DemandTree {
    let branch = name === undefined ? undefined : this.branchesByName?.get(name);
    if (branch === undefined) {
      this.branches.push((branch = new DemandTree(name)));
      if (name !== undefined) (this.branchesByName ??= new Map()).set(name, branch);
    }
    branch.weight = Math.min(branch.weight, shares);
    branch.ceiling = Math.min(branch.ceiling, ceiling);
    branch.isWantedHere ||= isHere;
    branch.replicas++;
    return branch;
  }

  private addUpDemand(): void {
    for (const branch of this.branches) branch.addUpDemand();
    const demandOf = ({ demand }: WeightedDemand): number => demand;
    const demand = sumOf(this.branches, demandOf) + sumOf(this.portions, demandOf);
    this.demand = Math.min(demand, this.ceiling);
  }
}
