// A line of the history. This is a stored format: docs/usage.md describes it.
import { z } from 'zod';
import { parseJson } from '../../util/json.ts';
import type { UsageRow } from '../rows.ts';
import { timelineEventSchema, type TimelineEvent } from '../timeline.ts';

/** A minute, or the part of one for which the proxy ran. */
export interface Period {
  readonly sinceMs: number;
  readonly untilMs: number;
  readonly rows: readonly UsageRow[];
  readonly events: readonly TimelineEvent[];
}

const ROW_LENGTH = 8;

const lineSchema = z.object({
  version: z.literal(1),
  sinceMs: z.number(),
  untilMs: z.number(),
  names: z.array(z.string()),
  // A week has millions of numbers, too many for a schema each.
  rows: z.custom<number[][]>(
    (rows) =>
      Array.isArray(rows) &&
      rows.every(
        (row) => Array.isArray(row) && row.length >= ROW_LENGTH && row.every(Number.isFinite),
      ),
  ),
  events: z.array(timelineEventSchema),
});

export function lineOf({ sinceMs, untilMs, rows: given, events }: Period): string {
  const indexes = new Map<string, number>();
  const indexOf = (name: string): number =>
    indexes.get(name) ?? indexes.set(name, indexes.size).size - 1;
  const rows = given.map((row) => [
    ...[row.tenant, row.user, row.userAgent, row.kind].map(indexOf),
    ...[row.requests, row.refused],
    ...[row.workSeconds, row.directWorkSeconds].map((seconds) => Math.round(seconds * 1e6)),
  ]);
  return JSON.stringify({ version: 1, sinceMs, untilMs, names: [...indexes.keys()], rows, events });
}

/** Undefined if it is cut short, or of another version. */
export function periodIn(line: string): Period | undefined {
  const read = lineSchema.safeParse(parseJson(line)).data;
  if (!read) return undefined;
  const nameAt = (index = -1): string => read.names[index] ?? '';
  const rows = read.rows.map((row) => ({
    tenant: nameAt(row[0]),
    user: nameAt(row[1]),
    userAgent: nameAt(row[2]),
    kind: nameAt(row[3]),
    requests: row[4] ?? 0,
    refused: row[5] ?? 0,
    workSeconds: (row[6] ?? 0) / 1e6,
    directWorkSeconds: (row[7] ?? 0) / 1e6,
  }));
  return { sinceMs: read.sinceMs, untilMs: read.untilMs, rows, events: read.events };
}
