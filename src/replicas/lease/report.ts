import { z } from 'zod';
import { parseJson } from '../../util/json.ts';

/** Fields may be added within a version, as readers ignore those that they do not know. */
export const REPORT_VERSION = 1;
const MAX_ROWS = 256;

const seats = z.number().min(0).max(1e7);
const count = z.number().int().min(0).max(1e7);
const name = z.string().max(512);

const wantSchema = z.object({
  /** Without a name it stands for several small tenants of one replica. */
  name: name.optional(),
  shares: z.number().min(1).max(1e12),
  /** In use or waited for. */
  seats,
  /** `limits.seats`, if the tenant has one. */
  ceiling: z.number().min(1).optional(),
});
const tenantWantSchema = wantSchema.extend({
  /** Its sub-tenants. The requests that fall into none go by the tenant's own name. */
  within: z.array(wantSchema).max(MAX_ROWS).optional(),
});

const reportSchema = z.object({
  version: z.literal(REPORT_VERSION),
  wants: z.array(tenantWantSchema).max(MAX_ROWS),
  open: z.array(z.object({ name, watches: count, streams: count })).max(MAX_ROWS),
  /** What the split gave this replica for its demand. */
  heldSeats: seats,
  /** The limit that this replica would set for the group. */
  estimate: seats,
  /** In flight just now, which tells when a drain is through. Version 0.1.0 leaves it out. */
  seatsInUse: z.number().nonnegative().optional(),
  isProtecting: z.boolean(),
  seesOutsideLoad: z.boolean(),
  /** Asks the others to start nothing for a moment, so that outside load can be told from theirs. */
  isTesting: z.boolean(),
  /** For the operator's tools, which check these themselves. */
  address: z.unknown().optional(),
  brakes: z.unknown().optional(),
  activity: z.unknown().optional(),
  routed: z.unknown().optional(),
  status: z.unknown().optional(),
});

export type Want = z.output<typeof tenantWantSchema>;
/** What one replica tells the others. This is a stored format: docs/availability.md describes it. */
export type Report = z.output<typeof reportSchema>;
export type OpenCounts = Report['open'][number];
export type OperatorNotes = Pick<Report, 'address' | 'brakes' | 'activity' | 'routed' | 'status'>;

/** `unusable` is a replica's, but damaged or of another version; `foreign` is no report at all. */
export function readReport(text: string | undefined): Report | 'unusable' | 'foreign' {
  const value = parseJson(text ?? '');
  const { data } = reportSchema.safeParse(value);
  if (data !== undefined) return data;
  return z.object({ version: z.number() }).safeParse(value).success ? 'unusable' : 'foreign';
}

/** How many tenants' activity a report carries for `top`: every row goes to every replica. */
export function activityRowsFor(replicas: number): number {
  return Math.max(8, Math.min(50, Math.floor(200 / replicas)));
}
