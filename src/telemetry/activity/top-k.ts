import { SEAT_MS_PER_REQUEST, type Cost } from './tenant-activity.ts';

export const TOP_K_SIZE = 32;
const MAX_NAME_LENGTH = 200;

export interface Score {
  readonly name: string;
  requests: number;
  refused: number;
  heldSeatMs: number;
  workSeatMs: number;
  /** Its own work, and that of those whose place it took. */
  rank: number;
}

/**
 * The costliest of any number of names, in bounded memory (the Space-Saving algorithm). A newcomer
 * takes the place and rank of the last, so whoever causes over 1/32 of the work is in the ranking.
 * The counts are what a name did while it was there: never too high.
 */
export class TopK {
  readonly scores = new Map<string, Score>();

  add(name: string, requests: number, refused: number, cost: Cost): void {
    const key = name.length > MAX_NAME_LENGTH ? name.slice(0, MAX_NAME_LENGTH) : name;
    const score = this.scores.get(key) ?? this.enter(key);
    score.requests += requests;
    score.refused += refused;
    score.heldSeatMs += cost.heldSeatMs;
    score.workSeatMs += cost.workSeatMs;
    score.rank += cost.workSeatMs + (requests + refused) * SEAT_MS_PER_REQUEST;
  }

  private enter(key: string): Score {
    let last: Score | undefined;
    if (this.scores.size >= TOP_K_SIZE) {
      for (const score of this.scores.values()) if (!last || score.rank < last.rank) last = score;
      if (last) this.scores.delete(last.name);
    }
    // A slice of a request's head would keep the whole of it alive.
    const name = Buffer.from(key, 'utf16le').toString('utf16le');
    const score = {
      name,
      requests: 0,
      refused: 0,
      heldSeatMs: 0,
      workSeatMs: 0,
      rank: last?.rank ?? 0,
    };
    this.scores.set(name, score);
    return score;
  }
}
