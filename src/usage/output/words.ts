// The sentences and figures that the table and the page share. They are not yet escaped.
import { OTHERS } from '../rows.ts';
import type { UsageReport } from '../tally.ts';

const GAPS_NAMED = 5;

export function figure(value: number): string {
  return value.toLocaleString(
    'en-US',
    value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 },
  );
}

export function percent(part: number): string {
  return part > 0 && part < 0.005 ? '<1%' : `${Math.round(100 * part)}%`;
}

export function timeOf(iso: string): string {
  return iso.slice(0, 19).replace('T', ' ');
}

export const nameOf = (name: string): string => name || '(unknown)';

export function conclusionOf({ tenants, timeline, isEstimate, workSeconds }: UsageReport): string {
  const [first] = tenants;
  if (!first) return 'No use of the control plane was recorded in this time.';
  const user = first.users.find((each) => each.user !== OTHERS);
  const client = user
    ? ` Its costliest user, ${nameOf(user.user)}, caused ${percent(user.workSeconds / (workSeconds || 1))} of all work.`
    : '';
  const overloads = timeline.filter(({ reason }) => reason === 'Overload');
  const causes = [...new Set(overloads.flatMap(({ tenant }) => tenant ?? []))]
    .slice(0, 3)
    .join(', ');
  const times = overloads.length === 1 ? 'once' : `${overloads.length} times`;
  const trouble =
    overloads.length === 0
      ? 'No overload was recorded.'
      : `The API server was overloaded ${times}${causes && `, by ${causes}`}.`;
  return `${first.tenant} used the most: ${isEstimate ? 'about ' : ''}${percent(first.share)} of the recorded work.${client} ${trouble}`;
}

/** All that a reader must know to trust the figures. */
export function caveatsOf({ notes, gaps, skipped = [] }: UsageReport): string[] {
  return [
    ...notes,
    ...gaps
      .slice(0, GAPS_NAMED)
      .map(
        ({ since, until, replica }) =>
          `No data${replica ? ` at ${replica}` : ''} from ${timeOf(since)} to ${timeOf(until)} UTC.`,
      ),
    ...(gaps.length > GAPS_NAMED
      ? [`There are ${gaps.length - GAPS_NAMED} more gaps, which -o json lists.`]
      : []),
    ...skipped.map(
      ({ reason, count, firstAt }) => `Left out ${figure(count)}: ${reason} (first at ${firstAt}).`,
    ),
  ];
}
