import type { Sender } from '../admission/brakes/brake.ts';
import { excerptOf, TeamExcerpts, type Excerpt } from '../usage/history/excerpt.ts';
import type { History } from '../usage/history/history.ts';
import { ownViewOf } from './own-view.ts';
import type { ReplicaInfo, Reports } from './reports.ts';

export type UsageExcerpt = Excerpt & ReplicaInfo;

const SKIPPED: Excerpt = { steps: [], covered: [], events: [] };

/** The routes `usage` and `self/usage`. A replica that is named in `skip` has been heard, and reads nothing. */
export class UsageActions {
  private readonly teams: TeamExcerpts;

  constructor(
    private readonly history: History,
    private readonly reports: Reports,
  ) {
    this.teams = new TeamExcerpts(history);
  }

  async all(query: URLSearchParams): Promise<UsageExcerpt> {
    const excerpt = this.isSkipped(query) ? SKIPPED : await excerptOf(this.history, query);
    return { ...this.reports.replicaInfo, ...excerpt };
  }

  async own(query: URLSearchParams, sender: Sender): Promise<UsageExcerpt> {
    const excerpt = this.isSkipped(query)
      ? SKIPPED
      : await this.teams.read(query, ownViewOf(sender));
    const { replica, peers } = this.reports.replicaInfo;
    return {
      replica,
      peers: peers.map(({ name, ageSeconds }) => ({ name, ageSeconds })),
      ...excerpt,
    };
  }

  private isSkipped(query: URLSearchParams): boolean {
    return query.getAll('skip').includes(this.reports.group?.name ?? '\n');
  }
}
