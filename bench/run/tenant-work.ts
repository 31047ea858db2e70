export interface TenantWork {
  readonly workSeconds: number;
  readonly dispatchedRequests: number;
}

/** By the tenant's name in Evenkeel's policy. */
export type WorkByTenant = Readonly<Record<string, TenantWork>>;

/** What two scrapes differ by. Undefined if the proxy exports no work. */
export function workBetween(before: string, after: string): WorkByTenant | undefined {
  const work = increases('evenkeel_work_seconds_total', before, after);
  if (work.size === 0) return undefined;
  const dispatched = increases('evenkeel_dispatched_requests_total', before, after);
  return Object.fromEntries(
    [...work].map(([tenant, workSeconds]) => [
      tenant,
      { workSeconds, dispatchedRequests: dispatched.get(tenant) ?? 0 },
    ]),
  );
}

function increases(counter: string, before: string, after: string): Map<string, number> {
  const line = new RegExp(`^${counter}\\{tenant="([^"]*)"\\} (\\S+)`, 'gm');
  const read = (text: string): [string, number][] =>
    [...text.matchAll(line)].map(([, tenant = '', value]) => [tenant, Number(value)]);
  const earlier = new Map(read(before));
  return new Map(
    read(after).map(([tenant, value]) => [tenant, value - (earlier.get(tenant) ?? 0)]),
  );
}
