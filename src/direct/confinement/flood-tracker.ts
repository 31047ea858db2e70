import { seatsOf, type UserLoad } from '../sampling/usage.ts';

const RELEASE_AFTER_MS = 60_000;
/** A party with less than this part of what the greediest has in the level has ended its flood. */
const STILL_FLOODING_PART = 1 / 4;
/** A narrow level has too few seats for one sample to tell whose they are. */
const SAMPLE_WEIGHT = 1 / 16;

interface Use {
  requests: number;
  seats: number;
  floodedMs: number;
}

/**
 * Tells which confined parties still keep the level full. A light caller waits there too, but has either
 * few requests, or few seats while its requests pile up.
 */
export class FloodTracker {
  private useByParty = new Map<string, Use>();

  constructor(private readonly level: string) {}

  isLevelFull(loads: readonly UserLoad[]): boolean {
    return loads.some(({ rows }) =>
      rows.some(({ level, seats }) => level === this.level && seats === 0),
    );
  }

  /** Gives those of the parties that have flooded lately, or are new. */
  stillFlooding(
    parties: ReadonlySet<string>,
    loads: readonly UserLoad[],
    nowMs: number,
  ): Set<string> {
    const useOf = (party: string): Use =>
      this.useByParty.get(party) ?? { requests: 0, seats: 0, floodedMs: nowMs };
    this.useByParty = new Map(Array.from(parties, (party) => [party, useOf(party)]));
    const uses = [...this.useByParty.values()];
    for (const use of uses)
      [use.requests, use.seats] = [
        use.requests * (1 - SAMPLE_WEIGHT),
        use.seats * (1 - SAMPLE_WEIGHT),
      ];
    for (const load of loads) {
      const use = this.useByParty.get(load.party);
      const rows = load.rows.filter(({ level }) => level === this.level);
      if (use) [use.requests, use.seats] = [use.requests + rows.length, use.seats + seatsOf(rows)];
    }
    const least = (field: keyof Use): number =>
      STILL_FLOODING_PART * Math.max(...uses.map((use) => use[field]));
    const [requests, seats] = [least('requests'), least('seats')];
    for (const use of this.isLevelFull(loads) ? uses : [])
      if (use.requests >= requests && use.seats >= seats) use.floodedMs = nowMs;
    return new Set(
      [...parties].filter((party) => nowMs - useOf(party).floodedMs < RELEASE_AFTER_MS),
    );
  }
}
