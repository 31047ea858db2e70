import type { Report } from '../lease/report.ts';
import { sumOf } from './max-min.ts';

/** Only voters probe often and renew quickly, so a large group costs no more of that than a small. */
const MAX_VOTERS = 3;
/** A replica with less of the mean load has too little to judge the server by. */
const LEAST_OF_MEAN_LOAD = 1 / 3;

export interface LimitEstimate {
  readonly name: string;
  readonly report: Pick<Report, 'heldSeats' | 'estimate' | 'seesOutsideLoad'>;
}

export interface Vote {
  readonly isVoter: boolean;
  /** Nothing if this replica's own estimate stands: it has nearly all the load, or there is none. */
  readonly agreedLimit: number | undefined;
  readonly seesOutsideLoad: boolean;
}

/** The group's limit is the median of the estimates of a few replicas that carry load. */
export function countVotes(self: string, votes: readonly LimitEstimate[]): Vote {
  const heldSeats = sumOf(votes, ({ report }) => report.heldSeats);
  const voters = votes
    .filter(({ report }) => report.heldSeats >= (LEAST_OF_MEAN_LOAD * heldSeats) / votes.length)
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .slice(0, MAX_VOTERS);
  if (heldSeats < 1 || voters.every(({ name }) => name === self))
    return { isVoter: true, agreedLimit: undefined, seesOutsideLoad: false };

  // The group paused for that finding, so it holds for the voters that have not tested too.
  const finders = voters.filter(({ report }) => report.seesOutsideLoad);
  const estimates = (finders.length > 0 ? finders : voters)
    .map(({ report }) => report.estimate)
    .sort((a, b) => a - b);
  const lower = estimates[(estimates.length - 1) >> 1] ?? 0;
  const upper = estimates[estimates.length >> 1] ?? 0;
  return {
    isVoter: voters.some(({ name }) => name === self),
    agreedLimit: Math.sqrt(lower * upper),
    seesOutsideLoad: finders.length > 0,
  };
}
