// Who overloads the server, judged from samples of its requests. Nothing here does I/O.
import { mean } from '../../concurrency/law/sample.ts';
import type { DumpRow } from '../sampling/dump.ts';
import { seatsOf, workSeatsOf, type UserLoad } from '../sampling/usage.ts';

/** Less than one worker's work cannot be what overloads a server. */
const LEAST_FLOOD_WORKERS = 1;
/** Confining a smaller part of all work would not relieve the server. */
const LEAST_FLOOD_PART = 1 / 4;
/** The busiest flows of `default`, and the busiest users of each party, are confined up to this part of the work. */
const CONFINED_PART = 0.9;
interface UserWork {
  readonly load: UserLoad;
  /** Routed requests too: they count towards its party's share. */
  work: number;
  directWork: number;
}

const sumOf = <T>(items: readonly T[], amountOf: (item: T) => number): number =>
  items.reduce((sum, item) => sum + amountOf(item), 0);
const sharesOf = ({ tenant }: UserLoad): number => (tenant.parent ?? tenant).shares;

/**
 * The users to confine. A tenant is over its share if it would have to give up some of its work were the
 * whole halved by weighted max-min fairness. `slowdown` is that of a small request.
 */
export function culpritsIn(
  samples: readonly (readonly UserLoad[])[],
  slowdown: number,
  isConfined: (user: string) => boolean,
): UserLoad[] {
  const users = workByUser(samples, slowdown);
  const allWork = sumOf(users, ({ work }) => work);
  const parties = groupsOf(users, ({ load }) => (load.tenant.parent ?? load.tenant).name)
    .map((members) => ({
      members,
      work: sumOf(members, ({ work }) => work),
      shares: sharesOf(members[0].load),
    }))
    .sort((a, b) => a.work / a.shares - b.work / b.shares);
  let [room, shares] = [allWork / 2, sumOf(parties, (party) => party.shares)];
  const culprits: UserWork[] = [];
  for (const party of parties) {
    if (party.work > (room * party.shares) / shares) {
      culprits.push(
        ...busiest(groupsOf(party.members, ({ load }) => load.party))
          .flatMap((flow) => busiest(flow.map((user) => [user])).flat())
          .filter(
            ({ load }) => load.mayConfine && !isConfined(load.user) && !load.user.endsWith('*'),
          ),
      );
    } else [room, shares] = [room - party.work, shares - party.shares];
  }
  const relief = sumOf(culprits, ({ directWork }) => directWork);
  const isWorthIt = relief >= Math.max(LEAST_FLOOD_WORKERS, allWork * LEAST_FLOOD_PART);
  return isWorthIt
    ? culprits.sort((a, b) => b.directWork - a.directWork).map(({ load }) => load)
    : [];
}

function workByUser(samples: readonly (readonly UserLoad[])[], slowdown: number): UserWork[] {
  const byUser = new Map<string, UserWork>();
  const workByParty = new Map<string, number[]>();
  for (const [at, loads] of samples.entries()) {
    const allSeats = sumOf(loads, ({ rows }) => seatsOf(rows));
    const workOf = (row: DumpRow): number => workSeatsOf(row, allSeats, slowdown);
    for (const load of loads) {
      const work = sumOf(load.rows, workOf) / samples.length;
      const sum = byUser.get(load.user) ?? { load, work: 0, directWork: 0 };
      sum.work += work;
      sum.directWork += work * load.directPart;
      byUser.set(load.user, sum);
      const inSamples = workByParty.get(load.party) ?? samples.map(() => 0);
      inSamples[at] = (inSamples[at] ?? 0) + work;
      workByParty.set(load.party, inSamples);
    }
  }
  // A party counts for its median, so that a burst in one sample is no flood.
  for (const user of byUser.values()) {
    const sorted = workByParty.get(user.load.party)?.toSorted((a, b) => a - b) ?? [];
    const part = (sorted[Math.floor((sorted.length - 1) / 2)] ?? 0) / (mean(sorted) || 1);
    [user.work, user.directWork] = [user.work * part, user.directWork * part];
  }
  return [...byUser.values()];
}

function busiest(groups: readonly UserWork[][]): UserWork[][] {
  const workOf = (group: readonly UserWork[]): number =>
    sumOf(group, ({ directWork }) => directWork);
  let missing = CONFINED_PART * sumOf(groups, workOf);
  return groups
    .toSorted((a, b) => workOf(b) - workOf(a))
    .filter((group) => (missing -= workOf(group)) + workOf(group) > 0);
}

function groupsOf<T>(items: readonly T[], keyOf: (item: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>();
  for (const item of items) {
    if (groups.get(keyOf(item))?.push(item) === undefined) groups.set(keyOf(item), [item]);
  }
  return [...groups.values()];
}
