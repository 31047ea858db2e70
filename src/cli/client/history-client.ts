import type { UsageExcerpt } from '../../operator/usage-actions.ts';
import { MAX_EXCERPT_MS } from '../../usage/history/excerpt.ts';
import { isoOf, stepMsFor, Tally, type UsageReport } from '../../usage/tally.ts';
import { gapsIn, LEAST_OVERLOAD_MS, MINUTE_MS, type Span } from '../../usage/timeline.ts';
import { UserError } from '../../util/errors.ts';
import { askReplicas } from './each-replica.ts';
import { RefusedError, type ProxyClient } from './proxy-client.ts';

type Clients = readonly [ProxyClient, ...ProxyClient[]];

/** A team's read may wait for its turn. */
const RESPONSE_MS = 120_000;
/** A Service or load balancer gives each connection to any replica, so dialling again finds the others. */
const DIALS_PER_REPLICA = 8;
/** Nothing older is kept. */
const MAX_DAYS = 8;

/** Someone who is no operator gets their own team's. */
export async function usageInHistory(
  clients: Clients,
  allReplicas: boolean,
  asked: Span,
): Promise<UsageReport> {
  try {
    return await gather(clients, allReplicas, asked, 'usage');
  } catch (error) {
    if (!(error instanceof RefusedError) || ![401, 403].includes(error.status)) throw error;
    const report = await gather(clients, allReplicas, asked, 'self/usage');
    return {
      ...report,
      notes: [
        'This is your own use alone. All tenants are shown to the role evenkeel-viewer.',
        ...report.notes,
      ],
    };
  }
}

async function gather(
  clients: Clients,
  allReplicas: boolean,
  asked: Span,
  route: string,
): Promise<UsageReport> {
  const span = [Math.floor(asked[0] / MINUTE_MS) * MINUTE_MS, asked[1]] as const;
  const stepMs = stepMsFor(span);
  const tally = new Tally(stepMs);
  const coveredByReplica = new Map<string, Span[]>();
  const notes = new Set<string>();
  const firstMs = Math.max(span[0], Date.now() - MAX_DAYS * MAX_EXCERPT_MS);
  for (let sinceMs = firstMs; sinceMs < span[1]; sinceMs += MAX_EXCERPT_MS) {
    const until = isoOf(Math.min(span[1], sinceMs + MAX_EXCERPT_MS));
    const query = new URLSearchParams({
      since: isoOf(sinceMs),
      until,
      stepSeconds: String(stepMs / 1000),
    });
    for (const [replica, excerpt] of await askEach(clients, allReplicas, route, query, notes)) {
      for (const { atMs, rows } of excerpt.steps) for (const row of rows) tally.add(atMs, row);
      for (const event of excerpt.events) tally.addEvent(event);
      if (excerpt.problem) notes.add(`${replica || 'The proxy'} ${excerpt.problem}.`);
      coveredByReplica.set(replica, [...(coveredByReplica.get(replica) ?? []), ...excerpt.covered]);
    }
  }
  if (coveredByReplica.size === 0) tally.addGap(span);
  for (const [replica, covered] of coveredByReplica)
    for (const gap of gapsIn(span, covered, LEAST_OVERLOAD_MS))
      tally.addGap(gap, replica || undefined);
  tally.notes.push(...notes);
  return tally.report('history', span);
}

async function askEach(
  clients: Clients,
  allReplicas: boolean,
  route: string,
  query: URLSearchParams,
  notes: Set<string>,
): Promise<Map<string, UsageExcerpt>> {
  const byReplica = new Map<string, UsageExcerpt>();
  async function ask(client: ProxyClient): Promise<UsageExcerpt> {
    const skips = Array.from(byReplica.keys(), (name) => `&skip=${encodeURIComponent(name)}`).join(
      '',
    );
    const excerpt = await client.call<UsageExcerpt>(
      'GET',
      `${route}?${query.toString()}${skips}`,
      undefined,
      RESPONSE_MS,
    );
    const name = excerpt.replica ?? (clients.length > 1 ? client.url.host : '');
    if (!byReplica.has(name)) byReplica.set(name, excerpt);
    return excerpt;
  }

  const failures = (await askReplicas(clients, allReplicas, ask)).flatMap((answer) =>
    'error' in answer ? [answer] : [],
  );
  const [first] = byReplica.values();
  if (!first) throw failures[0]?.error ?? new UserError('no replica answered');
  for (const { label, error } of failures) notes.add(`${label} is left out: ${error.message}`);
  const missing = (): string[] =>
    first.peers.map(({ name }) => name).filter((name) => !byReplica.has(name));
  for (
    let dials = 0;
    missing().length > 0 && dials < DIALS_PER_REPLICA * (first.peers.length + 1);
    dials++
  )
    await ask(clients[0]).catch(() => undefined);
  if (missing().length > 0)
    notes.add(
      `What ${missing().join(' and ')} served is missing. Call the Service and not one pod, or pass --all-replicas or a --server for each.`,
    );
  return byReplica;
}
