import { z } from 'zod';
import { homeNamespaceOf } from '../tenancy/index/subject-index.ts';
import type { Teams } from './teams.ts';

const [USUAL_SHARES, MOST_SHARES] = [10, 40];

const work = z.object({ workSeconds: z.number().nonnegative() });

/** What `init` reads of the JSON of `evenkeel usage`. */
export const usageSchema = z.object({
  tenants: z.array(
    work.extend({
      tenant: z.string(),
      users: z.array(work.extend({ user: z.string() })).default([]),
    }),
  ),
});

export interface ProposedShares {
  readonly shares: number;
  readonly timesMedian: number;
}

/**
 * Shares grow with the square root of a team's work, and only so far: much of a heavy tenant's work may be
 * the waste that they are meant to hold back. Those that stay at the default are left out.
 */
export function proposeShares(
  teams: Teams,
  usage: z.output<typeof usageSchema>,
): Map<string, ProposedShares> {
  const teamOfUser = new Map(
    [...teams.byName.values()].flatMap(({ name, subjects }) =>
      subjects.flatMap((each) => (each.kind === 'User' ? [[each.name, name] as const] : [])),
    ),
  );
  const workByTeam = new Map<string, number>();
  const add = (team: string | undefined, seconds: number): unknown =>
    team && workByTeam.set(team, (workByTeam.get(team) ?? 0) + seconds);
  for (const { tenant, workSeconds, users } of usage.tenants) {
    // The report may be from under another policy, or from none.
    const [name = ''] = tenant.split('/');
    const team =
      teams.byName.has(name) || teams.controllers.shared.has(name)
        ? name
        : teams.byNamespace.get(name)?.name;
    add(team, workSeconds);
    for (const { user, workSeconds: seconds } of team ? [] : users) {
      const home = homeNamespaceOf({ username: user, uid: '', groups: [], extra: {} });
      add(teamOfUser.get(user) ?? teams.byNamespace.get(home ?? '')?.name, seconds);
    }
  }
  const sorted = [...workByTeam.values()].filter((seconds) => seconds > 0).sort((a, b) => a - b);
  const median = sorted[Math.floor((sorted.length - 1) / 2)] ?? Infinity;
  return new Map(
    [...workByTeam].flatMap(([team, seconds]) => {
      const timesMedian = seconds / median;
      const shares = Math.min(
        MOST_SHARES,
        5 * Math.round((USUAL_SHARES * Math.sqrt(timesMedian)) / 5),
      );
      return shares > USUAL_SHARES ? [[team, { shares, timesMedian }] as const] : [];
    }),
  );
}
