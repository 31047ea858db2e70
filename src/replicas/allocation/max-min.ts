/** Something that competes for seats. */
export interface WeightedDemand {
  readonly weight: number;
  readonly demand: number;
  /** What it has been given. */
  seats: number;
}

/** Weighted max-min: each gets its demand, or its weight's worth of what the modest ones leave. */
export function divide(seats: number, demands: WeightedDemand[]): void {
  demands.sort((a, b) => a.demand / a.weight - b.demand / b.weight);
  let weightLeft = sumOf(demands, ({ weight }) => weight);
  let seatsLeft = seats;
  for (const each of demands) {
    const owed = seatsLeft * Math.min(1, each.weight / weightLeft);
    each.seats = Math.min(each.demand, owed);
    seatsLeft -= each.seats;
    weightLeft -= each.weight;
  }
}

export function sumOf<T>(items: readonly T[], amountOf: (item: T) => number): number {
  let sum = 0;
  for (const item of items) sum += amountOf(item);
  return sum;
}
