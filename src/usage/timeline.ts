import { z } from 'zod';
import { quote } from '../util/printable.ts';
import { OTHERS, sumBy, type UsageRow } from './rows.ts';

export const MINUTE_MS = 60_000;
/** A shorter overload is a burst. */
export const LEAST_OVERLOAD_MS = 5000;

export const timelineEventSchema = z.object({
  atMs: z.number(),
  /** For what lasts. */
  untilMs: z.number().optional(),
  /** Such as Overload, BrakeSet, Confined or PolicyChanged. */
  reason: z.string(),
  /** Whom it concerns. */
  tenant: z.string().optional(),
  message: z.string(),
});

export type TimelineEvent = z.output<typeof timelineEventSchema>;
export type Span = readonly [sinceMs: number, untilMs: number];

/** Its cause is whoever made the most work meanwhile. */
export function overloadOf([atMs, untilMs]: Span, rows: readonly UsageRow[]): TimelineEvent {
  const tenants = sumBy(rows, 'tenant');
  const [cause] = tenants;
  const event = { atMs, untilMs, reason: 'Overload' };
  const all = tenants.reduce((sum, { workSeconds }) => sum + workSeconds, 0);
  if (!cause || all === 0)
    return { ...event, message: 'The API server was overloaded by load that was not seen.' };
  const own = rows.filter(({ tenant, user }) => tenant === cause.tenant && user !== OTHERS);
  const [client] = sumBy(own, 'user', 'kind');
  const kind = client && client.kind !== OTHERS ? ` with ${quote(client.kind)}` : '';
  const most = client ? `, most of all ${quote(client.user)}${kind}` : '';
  const percent = Math.round((100 * cause.workSeconds) / all);
  const message = `The API server was overloaded. Tenant ${quote(cause.tenant)} caused ${percent}% of the work${most}.`;
  return { ...event, tenant: cause.tenant, message };
}

/** In order. What goes on from minute to minute, or was told by several replicas, becomes one event. */
export function mergeEvents(events: readonly TimelineEvent[]): TimelineEvent[] {
  const merged: TimelineEvent[] = [];
  const lastByKey = new Map<string, TimelineEvent>();
  for (const event of events.toSorted((a, b) => a.atMs - b.atMs)) {
    const { reason, tenant, untilMs, message } = event;
    const key = JSON.stringify([reason, tenant, untilMs === undefined && message]);
    const last = lastByKey.get(key);
    if (last && event.atMs - (last.untilMs ?? last.atMs) <= 2 * LEAST_OVERLOAD_MS) {
      if (untilMs !== undefined) last.untilMs = Math.max(last.untilMs ?? 0, untilMs);
      continue;
    }
    const copy = { ...event };
    merged.push(copy);
    lastByKey.set(key, copy);
  }
  return merged;
}

/** Joins the spans that lie no more than `slackMs` apart. */
export function mergeSpans(spans: readonly Span[], slackMs: number): Span[] {
  const merged: [number, number][] = [];
  for (const [sinceMs, untilMs] of spans.toSorted(([a], [b]) => a - b)) {
    const last = merged.at(-1);
    if (last && sinceMs - last[1] <= slackMs) last[1] = Math.max(last[1], untilMs);
    else merged.push([sinceMs, untilMs]);
  }
  return merged;
}

/** The parts of `whole`, longer than `slackMs`, that no span covers. */
export function gapsIn(
  [sinceMs, untilMs]: Span,
  covered: readonly Span[],
  slackMs: number,
): Span[] {
  const ends: Span[] = [
    [-Infinity, sinceMs],
    [untilMs, Infinity],
  ];
  const spans = mergeSpans([...ends, ...covered], slackMs);
  return spans.slice(1).map(([nextMs], at) => [spans[at]?.[1] ?? sinceMs, nextMs]);
}
