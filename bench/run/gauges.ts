const TIMEOUT_MS = 5000;

export interface Gauges {
  readonly seats: number;
  /** A proxy that is in no group counts as a group of one. */
  readonly groupSeats: number;
  readonly members: number;
}

export async function scrapeMetrics(adminUrl: string): Promise<string> {
  const response = await fetch(`${adminUrl}/metrics`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  return response.text();
}

/** Reads from a proxy's metrics what the harness follows. */
export async function readGauges(adminUrl: string): Promise<Gauges> {
  const text = await scrapeMetrics(adminUrl);
  const gauge = (name: string, fallback: number): number =>
    Number(new RegExp(`^evenkeel_${name} (\\S+)`, 'm').exec(text)?.[1] ?? fallback);
  const seats = gauge('seat_limit', NaN);
  return {
    seats,
    groupSeats: gauge('replica_group_seat_limit', seats),
    members: gauge('replica_group_members', 1),
  };
}
