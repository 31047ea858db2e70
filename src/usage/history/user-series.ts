import { Counter, type Registry } from 'prom-client';
import {
  addAmounts,
  noAmounts,
  OTHERS,
  rankOf,
  sumBy,
  type Amounts,
  type UsageRow,
} from '../rows.ts';

const MAX_USERS = 100;
/** Each newcomer is a series more for Prometheus to keep. */
const MAX_REPLACED_PER_MINUTE = 10;
/** What a user did an hour ago counts a twentieth. */
const DECAY_PER_MINUTE = 0.95;

interface Series {
  readonly labels: { readonly tenant: string; readonly user: string };
  /** Up to the open minute, and within it. */
  readonly closed: Amounts;
  open: Amounts;
  recentRank: number;
  /** It is first scraped as 0, or `increase` would miss what it came in with. */
  isNew: boolean;
}

/** Counters for the costliest users. */
export class UserSeries {
  private readonly byKey = new Map<string, Series>();
  private replaced = 0;
  private scraped: readonly Series[] = [];

  constructor(private readonly openRows: () => Iterable<UsageRow>) {}

  register(registry: Registry, exists: (tenant: string) => boolean): void {
    const add = (what: string, help: string, field: keyof Amounts, isFirst = false): void => {
      const collect = (): void => {
        if (isFirst) this.beforeScrape();
        counter.reset();
        for (const { labels, closed, open, isNew } of this.byKey.values())
          if (exists(labels.tenant)) counter.inc(labels, isNew ? 0 : closed[field] + open[field]);
      };
      const name = `evenkeel_user_${what}_total`;
      const counter = new Counter({
        name,
        help,
        labelNames: ['tenant', 'user'],
        registers: [registry],
        collect,
      });
    };
    add('work_seconds', 'Work of the costliest users, direct work included.', 'workSeconds', true);
    add(
      'direct_work_seconds',
      'Their work that bypassed the proxy, from samples.',
      'directWorkSeconds',
    );
    add('requests', 'Their requests through the proxy.', 'requests');
  }

  closeMinute(): void {
    this.update();
    for (const series of this.byKey.values()) {
      addAmounts(series.closed, series.open);
      series.recentRank = DECAY_PER_MINUTE * series.recentRank + rankOf(series.open);
      series.open = noAmounts();
    }
    this.replaced = 0;
  }

  private beforeScrape(): void {
    for (const series of this.scraped) series.isNew = false;
    this.update();
    this.scraped = [...this.byKey.values()];
  }

  private update(): void {
    for (const { tenant, user, ...open } of sumBy(this.openRows(), 'tenant', 'user')) {
      const key = `${tenant}\n${user}`;
      const known = this.byKey.get(key);
      // A counter must not fall, though a full table gives up the names of its smallest rows.
      if (known && rankOf(open) >= rankOf(known.open)) known.open = open;
      if (known || user === OTHERS || !this.makeRoom(rankOf(open))) continue;
      this.byKey.set(key, {
        labels: { tenant, user },
        closed: noAmounts(),
        open,
        recentRank: 0,
        isNew: true,
      });
    }
  }

  private makeRoom(rank: number): boolean {
    if (this.byKey.size < MAX_USERS) return true;
    if (this.replaced >= MAX_REPLACED_PER_MINUTE) return false;
    const rankNow = ({ recentRank, open }: Series): number => recentRank + rankOf(open);
    const [key, least] = [...this.byKey].reduce((a, b) => (rankNow(a[1]) <= rankNow(b[1]) ? a : b));
    if (rankNow(least) >= rank) return false;
    this.replaced++;
    return this.byKey.delete(key);
  }
}
