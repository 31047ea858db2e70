import { setTimeout as sleep } from 'node:timers/promises';
import { badRequest, Rejection } from '../../kube/status.ts';
import { coarsen, RowTable, type UsageRow } from '../rows.ts';
import { mergeEvents, mergeSpans, MINUTE_MS, type Span, type TimelineEvent } from '../timeline.ts';
import { STORED_ROWS, TICK_MS, type History } from './history.ts';

export const MAX_EXCERPT_MS = 24 * 60 * MINUTE_MS;
const MAX_ROWS_PER_STEP = 20_000;
const ROWS_PER_EXCERPT = 60_000;
const MAX_WAITING_TEAMS = 16;
/** Those who are in no team get a place only while so few wait. */
const MAX_WAITING_STRANGERS = 2;
/** After a team's excerpt the reader rests so many times as long, so teams get a tenth of the CPU at most. */
const REST_FACTOR = 9;

const BRAKE_NEWS = / (?:set|lifted) the brake [a-z0-9-]+/;

/** One replica's history, for up to a day. */
export interface Excerpt {
  readonly steps: readonly { readonly atMs: number; readonly rows: readonly UsageRow[] }[];
  readonly covered: readonly Span[];
  readonly events: readonly TimelineEvent[];
  readonly problem?: string | undefined;
}

/** What someone who is no operator may see. */
export interface OwnView {
  /** Whose turn it takes. */
  readonly party: string;
  /** There may be any number of others. */
  readonly isTeam: boolean;
  isOwn(row: Pick<UsageRow, 'tenant'> & { user?: string }): boolean;
}

export async function excerptOf(
  history: History,
  query: URLSearchParams,
  view?: OwnView,
): Promise<Excerpt> {
  const span = [
    Date.parse(query.get('since') ?? ''),
    Date.parse(query.get('until') ?? ''),
  ] as const;
  const stepMs = 1000 * Number(query.get('stepSeconds') ?? 3600);
  if (!(
    span[1] > span[0] &&
    span[1] - span[0] <= MAX_EXCERPT_MS &&
    stepMs >= MINUTE_MS &&
    stepMs < Infinity
  ))
    throw badRequest(
      'Give since and until in ISO 8601, at most a day apart, and a stepSeconds of 60 or more.',
    );
  const rowCount = Math.max(
    STORED_ROWS,
    Math.floor(ROWS_PER_EXCERPT / Math.ceil((span[1] - span[0]) / stepMs) / 2),
  );

  const steps: { atMs: number; rows: UsageRow[] }[] = [];
  const covered: Span[] = [];
  const events: TimelineEvent[] = [];
  let open: { atMs: number; table: RowTable } | undefined;
  const close = (): unknown =>
    open && steps.push({ atMs: open.atMs, rows: coarsen(open.table.rows(), rowCount) });
  for await (const period of history.read(span)) {
    const atMs = Math.floor(period.sinceMs / stepMs) * stepMs;
    if (open?.atMs !== atMs) {
      close();
      open = { atMs, table: new RowTable(MAX_ROWS_PER_STEP) };
    }
    for (const row of period.rows) if (view?.isOwn(row) ?? true) open.table.add(row);
    covered.push([period.sinceMs, period.untilMs]);
    events.push(...(view ? ownEvents(period.events, view) : period.events));
  }
  close();
  const problem = view ? undefined : history.files.problem;
  return { steps, covered: mergeSpans(covered, TICK_MS), events: mergeEvents(events), problem };
}

/** A brake's message names its author, and perhaps a neighbour's namespaces. */
function ownEvents(events: readonly TimelineEvent[], view: OwnView): TimelineEvent[] {
  return events
    .filter(({ tenant = '' }) => view.isOwn({ tenant }))
    .map((event) =>
      event.reason.startsWith('Brake')
        ? {
            ...event,
            message: `An operator${BRAKE_NEWS.exec(event.message)?.[0] ?? ' changed a brake'}.`,
          }
        : event,
    );
}

/** Anyone may read their own history, so these reads take turns. */
export class TeamExcerpts {
  private readonly waiting = new Set<string>();
  private rested: Promise<unknown> = Promise.resolve();

  constructor(private readonly history: History) {}

  async read(query: URLSearchParams, view: OwnView): Promise<Excerpt> {
    const places = view.isTeam ? MAX_WAITING_TEAMS : MAX_WAITING_STRANGERS;
    if (this.waiting.has(view.party) || this.waiting.size >= places)
      throw new Rejection(
        429,
        'too-many-reviews',
        'Evenkeel is reading history for others. Try again shortly.',
        3,
      );
    this.waiting.add(view.party);
    let startMs = 0;
    const excerpt = this.rested.then(() => {
      startMs = performance.now();
      return excerptOf(this.history, query, view);
    });
    const rest = (): Promise<void> => {
      this.waiting.delete(view.party);
      return sleep(REST_FACTOR * (performance.now() - startMs), undefined, { ref: false });
    };
    this.rested = excerpt.then(rest, rest);
    return excerpt;
  }
}
