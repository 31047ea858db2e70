import {
  BrakeMatcher,
  isLeaseRenewal,
  type BrakeSpec,
  type Sender,
} from '../../admission/brakes/brake.ts';
import type { ApiClient } from '../../kube-client/api-client.ts';
import { matchesPieces, piecesOf } from '../../policy/pattern.ts';
import { SYSTEM_TENANT } from '../../policy/policy.ts';
import type { Payer } from '../../policy/tenant.ts';
import { kindOf } from '../../telemetry/activity/activity-window.ts';
import type { DirectView } from '../../telemetry/activity/direct-view.ts';
import type { Tenancy } from '../../tenancy/tenancy.ts';
import { noAmounts, sumBy } from '../../usage/rows.ts';
import { nearestTo } from '../../util/nearest.ts';
import { quote } from '../../util/printable.ts';
import type { LikeRequests, RecentRequests } from './recent-requests.ts';
import { readResourceNames } from './resource-names.ts';

const CLIENTS_LISTED = 20;
const CONTROL_PLANE = [
  'system:kube-controller-manager',
  'system:kube-scheduler',
  'system:node:?',
  'system:serviceaccount:kube-system:?',
];

/** What a brake would do, going by what this replica has lately served. */
export interface DryRun {
  /** Its resources as plurals. */
  readonly resources: readonly string[];
  readonly windowSeconds: number;
  readonly requests: number;
  readonly clients: readonly {
    tenant: string;
    user: string;
    userAgent: string;
    kind: string;
    requests: number;
  }[];
  /** Whom it would hold that it should not: `system`, everyone, or its author. */
  readonly dangers: readonly string[];
  /** Names that match nothing. */
  readonly warnings: readonly string[];
}

export interface DryRunParts {
  readonly api: Pick<ApiClient, 'request'>;
  readonly tenancy: Tenancy;
  readonly recent: RecentRequests;
  readonly direct: DirectView;
}

export async function dryRun(
  asked: BrakeSpec,
  author: Payer | undefined,
  parts: DryRunParts,
): Promise<DryRun> {
  const warnings: string[] = [];
  const resources = await resolveResources(asked.resources, parts, warnings);
  const spec = { ...asked, resources };
  const matcher = new BrakeMatcher(spec);
  const { seconds, requests } = parts.recent.read();
  const held = requests.filter(
    (each) => matcher.matchesSender(each) && matcher.matchesRequest(each) && !isLeaseRenewal(each),
  );
  const rows = held.map(({ payer, userAgent, count, ...what }) => ({
    ...{ tenant: payer.tenant.name, user: payer.user, userAgent, ...noAmounts(), requests: count },
    kind: kindOf({ ...what, isResourceRequest: what.resource !== '', path: '(a path)' }),
  }));
  return {
    resources,
    windowSeconds: seconds,
    requests: held.reduce((sum, { count }) => sum + count, 0),
    clients: sumBy(rows, 'tenant', 'user', 'userAgent', 'kind')
      .slice(0, CLIENTS_LISTED)
      .map(({ tenant, user, userAgent, kind, requests: count }) => ({
        tenant,
        user,
        userAgent,
        kind,
        requests: count,
      })),
    dangers: dangersOf(spec, held, author),
    warnings: [...warnings, ...unmatchedNames(spec, requests, parts)],
  };
}

async function resolveResources(
  typed: readonly string[],
  { api }: DryRunParts,
  warnings: string[],
): Promise<string[]> {
  if (typed.every((name) => name.includes('*'))) return [...typed];
  const plurals = await readResourceNames(api);
  if (!plurals)
    warnings.push(
      'the API server did not list its resources, so only plurals such as configmaps will match',
    );
  return typed.map((name) => {
    const [resource = '', ...subresource] = name.split('/');
    const plural = resource.includes('*') || !plurals ? resource : plurals.get(resource);
    if (plural === undefined)
      warnings.push(
        `the cluster has no resource ${quote(resource)}${nearestTo(resource, plurals?.values() ?? [])}`,
      );
    return [plural ?? resource, ...subresource].join('/');
  });
}

export function dangersOf(
  spec: BrakeSpec,
  held: readonly LikeRequests[],
  author: Payer | undefined,
): string[] {
  const { tenant, user = '*', userAgent = '*' } = spec;
  const isAny = (pattern: string): boolean => /^\*+$/.test(pattern);
  if (tenant === undefined && isAny(user) && isAny(userAgent))
    return ['it would hold everyone, the control plane and you included'];
  const namesSystem =
    tenant === undefined
      ? isAny(userAgent) &&
        (CONTROL_PLANE.some((name) => matchesPieces(piecesOf(user), name)) ||
          /^system:(node|serviceaccount:kube-system):/.test(user))
      : tenant === SYSTEM_TENANT;
  const senders = ['kubectl/v1', 'evenkeel'].flatMap((agent): Sender[] =>
    author ? [{ payer: author, caller: author.user, userAgent: agent }] : [],
  );
  return [
    (namesSystem || held.some(({ payer }) => payer.limitedBy.name === SYSTEM_TENANT)) &&
      'it would hold the tenant system, which has the control plane and its admins',
    senders.some((sender) => new BrakeMatcher(spec).matchesSender(sender)) &&
      'it would hold your own requests, though not those of "evenkeel brake"',
  ].filter((danger) => typeof danger === 'string');
}

function* unmatchedNames(
  spec: BrakeSpec,
  requests: readonly LikeRequests[],
  { tenancy, direct }: DryRunParts,
): Generator<string> {
  const { user, userAgent, namespaces } = spec;
  const matchesAny = (pattern: string, names: readonly string[]): boolean =>
    names.some((name) => matchesPieces(piecesOf(pattern), name));
  const users = [
    ...requests.flatMap(({ payer, caller }) => [payer.user, caller]),
    ...direct.users().map((each) => each.user),
  ];
  if (user !== undefined && !matchesAny(user, users))
    yield `no user ${quote(user)} has lately called this replica${nearestTo(user, users)}`;
  const byAgent = new BrakeMatcher({ ...spec, tenant: undefined, user: undefined });
  if (userAgent !== undefined && !requests.some((each) => byAgent.matchesSender(each))) {
    const programs = requests.map((each) => each.userAgent.split(/[/ ]/, 1).join());
    yield `no user agent ${quote(userAgent)} has lately called this replica${nearestTo(userAgent, programs)}`;
  }
  const known = [...tenancy.namespaceNames()];
  for (const namespace of namespaces)
    if (!matchesAny(namespace, known))
      yield `the cluster has no namespace ${quote(namespace)}${nearestTo(namespace, known)}`;
}
