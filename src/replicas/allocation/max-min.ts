/** Something that competes for seats. */
export interface Claimant {
  readonly weight: number;
  readonly demand: number;
  /** What it has been given. */
  seats: number;
}

/** Weighted max-min: each gets its demand, or its weight's worth of what the modest ones leave. */
export function divide(seats: number, claimants: Claimant[]): void {
  claimants.sort((a, b) => a.demand / a.weight - b.demand / b.weight);
  let weightLeft = sumOf(claimants, ({ weight }) => weight);
  let seatsLeft = seats;
  for (const claimant of claimants) {
    const owed = seatsLeft * Math.min(1, claimant.weight / weightLeft);
    claimant.seats = Math.min(claimant.demand, owed);
    seatsLeft -= claimant.seats;
    weightLeft -= claimant.weight;
  }
}

export function sumOf<T>(items: readonly T[], amountOf: (item: T) => number): number {
  let sum = 0;
  for (const item of items) sum += amountOf(item);
  return sum;
}
