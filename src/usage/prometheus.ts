import { z } from 'zod';
import { messageOf, UserError } from '../util/errors.ts';
import { parseJson } from '../util/json.ts';
import { printable, quote } from '../util/printable.ts';
import { addAmounts, noAmounts, OTHERS, type Amounts, type UsageRow } from './rows.ts';
import { stepMsFor, Tally, type UsageReport } from './tally.ts';
import { gapsIn, MINUTE_MS, overloadOf, type Span } from './timeline.ts';

const TIMEOUT_MS = 120_000;
/** `increase` needs two scrapes in a step. */
const LEAST_STEP_MS = 5 * MINUTE_MS;

const answerSchema = z.object({
  data: z.object({
    result: z.array(
      z.object({
        metric: z.object({ tenant: z.string().default(''), user: z.string().default('') }),
        values: z.array(z.tuple([z.number(), z.coerce.number().catch(0)])),
      }),
    ),
  }),
});

export interface Prometheus {
  readonly url: URL;
  readonly authorization: string | undefined;
  /** Label matchers, such as `cluster="prod"`. */
  readonly selector: string;
}

interface Sample {
  readonly tenant: string;
  readonly user: string;
  /** The start of its step. */
  readonly atMs: number;
  readonly value: number;
}

/** The steps end at the span's end, and its start moves back to that of a step. */
export async function usageInPrometheus(
  prometheus: Prometheus,
  [askedSinceMs, untilMs]: Span,
): Promise<UsageReport> {
  const askedMs = Math.ceil((untilMs - askedSinceMs) / 1000) * 1000;
  const stepMs = Math.min(askedMs, Math.max(LEAST_STEP_MS, stepMsFor([askedSinceMs, untilMs])));
  const span = [untilMs - Math.ceil(askedMs / stepMs) * stepMs, untilMs] as const;
  const over = (metric: string): string =>
    `evenkeel_${metric}{${prometheus.selector}}[${stepMs / 1000}s]`;
  const ask = (query: string): Promise<Sample[]> => queryRange(prometheus, query, span, stepMs);
  const increases = (metric: string, by: string): Promise<Sample[]> =>
    ask(`sum by (${by}) (increase(${over(`${metric}_total`)})) > 0`);

  const alive = await ask(`count(count_over_time(${over('seat_limit')}))`);
  if (alive.length === 0)
    throw new UserError(
      `${prometheus.url.origin} has no metrics of Evenkeel for that time; check what it scrapes, and --selector`,
    );
  const sums = new Sums();
  sums.add(await increases('work_seconds', 'tenant'), 'workSeconds', OTHERS);
  sums.add(await increases('dispatched_requests', 'tenant'), 'requests', OTHERS);
  sums.add(await increases('rejected_requests', 'tenant'), 'refused', OTHERS);
  const direct = await increases('direct_work_seconds', 'tenant');
  for (const field of ['workSeconds', 'directWorkSeconds'] as const)
    sums.add(direct, field, OTHERS);
  sums.add(await increases('user_work_seconds', 'tenant, user'), 'workSeconds');
  sums.add(await increases('user_direct_work_seconds', 'tenant, user'), 'directWorkSeconds');
  sums.add(await increases('user_requests', 'tenant, user'), 'requests');

  const tally = new Tally(stepMs);
  const rowsByStep = sums.rowsByStep();
  for (const [atMs, rows] of rowsByStep) for (const row of rows) tally.add(atMs, row);
  const stepAt = (atMs: number): Span => [atMs, atMs + stepMs];
  for (const gap of gapsIn(
    span,
    alive.map(({ atMs }) => stepAt(atMs)),
    0,
  ))
    tally.addGap(gap);
  for (const { atMs } of await ask(
    `max(max_over_time(${over('over_share')}) or max_over_time(${over('outside_load_detected')})) > 0`,
  ))
    tally.addEvent(overloadOf(stepAt(atMs), rowsByStep.get(atMs) ?? []));
  for (const [reason, query, messageOf] of [
    ['BrakeSet', `max(max_over_time(${over('brakes_active')})) > 0`, () => 'A brake was in force.'],
    [
      'Confined',
      `max by (tenant) (max_over_time(${over('confined_subjects')})) > 0`,
      (tenant: string) => `Tenant ${quote(tenant)} was confined.`,
    ],
    [
      'PolicyChanged',
      `max(increase(${over('policy_changes_total')})) > 0`,
      () => 'The policy was changed.',
    ],
    [
      'PolicyRejected',
      `min(min_over_time(${over('policy_last_reload_successful')})) == 0`,
      () => 'The policy was bad or missing.',
    ],
  ] as const) {
    for (const { atMs, tenant } of await ask(query))
      tally.addEvent({
        atMs,
        untilMs: atMs + stepMs,
        reason,
        tenant: tenant || undefined,
        message: messageOf(tenant),
      });
  }
  tally.notes.push(
    `Prometheus has the 100 costliest users of each replica, and no user agents or kinds of request. Times are to within ${stepMs / 1000} s.`,
  );
  return tally.report('prometheus', span);
}

/** By step, tenant and user. The entry of `OTHERS` is first the tenant's total. */
class Sums {
  private readonly byStepAndTenant = new Map<
    string,
    { atMs: number; tenant: string; users: Map<string, Amounts> }
  >();

  add(samples: readonly Sample[], field: keyof Amounts, asUser?: string): void {
    for (const { atMs, tenant, user, value } of samples) {
      const key = `${atMs} ${tenant}`;
      const entry = this.byStepAndTenant.get(key) ?? {
        atMs,
        tenant,
        users: new Map<string, Amounts>(),
      };
      const amounts = entry.users.get(asUser ?? user) ?? noAmounts();
      amounts[field] += value;
      entry.users.set(asUser ?? user, amounts);
      this.byStepAndTenant.set(key, entry);
    }
  }

  rowsByStep(): Map<number, UsageRow[]> {
    const byStep = new Map<number, UsageRow[]>();
    for (const { atMs, tenant, users } of this.byStepAndTenant.values()) {
      const named = noAmounts();
      for (const [user, amounts] of users) if (user !== OTHERS) addAmounts(named, amounts);
      const rest = users.get(OTHERS) ?? noAmounts();
      for (const field of Object.keys(rest) as (keyof Amounts)[])
        rest[field] = Math.max(0, rest[field] - named[field]);
      const rows = byStep.get(atMs) ?? [];
      for (const [user, amounts] of users)
        rows.push({ tenant, user, userAgent: OTHERS, kind: OTHERS, ...amounts });
      byStep.set(atMs, rows);
    }
    return byStep;
  }
}

async function queryRange(
  { url, authorization }: Prometheus,
  query: string,
  [sinceMs, untilMs]: Span,
  stepMs: number,
): Promise<Sample[]> {
  const [start, end, step] = [sinceMs + stepMs, untilMs, stepMs].map((ms) => String(ms / 1000)) as [
    string,
    string,
    string,
  ];
  const path = `${url.pathname.replace(/(\/api\/v1|\/graph|\/query)?\/*$/, '')}/api/v1/query_range`;
  const search = new URLSearchParams({ query, start, end, step }).toString();
  let status: number, body: unknown;
  try {
    const headers: Record<string, string> = authorization ? { authorization } : {};
    const response = await fetch(`${url.origin}${path}?${search}`, {
      headers,
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    [status, body] = [response.status, parseJson(await response.text())];
  } catch (error) {
    // Without a cause the request was never made, and the message may quote the credential.
    const { cause, name } = error as Error;
    throw new UserError(
      `no answer from ${url.origin} (${cause ? printable(messageOf(cause)) : name})`,
    );
  }
  const result = answerSchema.safeParse(body).data?.data.result;
  if (!result) {
    const said = z.object({ error: z.string() }).safeParse(body).data?.error;
    const advice = [401, 403].includes(status)
      ? 'pass --prometheus-token-file'
      : "check that this is the address of Prometheus's API";
    throw new UserError(
      `${url.origin} answered ${status}; ${said ? printable(said.slice(0, 300)) : advice}`,
    );
  }
  return result.flatMap(({ metric, values }) =>
    values.map(([seconds, value]) => ({
      ...metric,
      atMs: Math.round(seconds * 1000) - stepMs,
      value,
    })),
  );
}
