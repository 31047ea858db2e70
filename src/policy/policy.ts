import { isDeepStrictEqual } from 'node:util';
import type { LabelSelector } from '../kube/label-selector.ts';
import type { PolicyEntries } from './schema/policy-schema.ts';
import type { SubTenantEntry, TenantEntry } from './schema/tenant-schema.ts';
import { REMAINDER_SHARES, type RateLimit, type SeatRange, type Tenant } from './tenant.ts';

/** As in a RoleBinding, but `*` in a name or namespace matches any text. */
export type Subject =
  | { readonly kind: 'User' | 'Group'; readonly name: string }
  | { readonly kind: 'ServiceAccount'; readonly namespace: string; readonly name: string };

/** A tenant's terms, and who and what belongs to it. */
export interface PolicyTenant extends Tenant {
  readonly shared: boolean;
  readonly subjects: readonly Subject[];
  readonly namespaces: readonly string[];
  readonly namespaceSelector: LabelSelector | undefined;
  /** Those written in the policy itself. */
  readonly subTenants: readonly PolicyTenant[];
  /** `NAMESPACE/NAME` of the ConfigMap that holds more of them. */
  readonly tenantsFrom: string | undefined;
}

export interface DiscoveryRule {
  readonly from: 'namespaceLabel' | 'namespacePattern' | 'groupPrefix' | 'userExtra';
  readonly value: string;
}

export interface Policy {
  readonly seats: SeatRange;
  /** Absent unless it was written, as the first release refuses the key. */
  readonly targetSlowdown?: number | undefined;
  /** In the order that decides who pays. Always includes `system` and `default`. */
  readonly tenants: readonly PolicyTenant[];
  readonly impersonators: readonly Subject[];
  readonly discover: readonly DiscoveryRule[];
  /** A tenant with no entry, and so with the defaults alone. A discovered one is this with a name. */
  readonly unlisted: PolicyTenant;
  readonly rateLimits: readonly RateLimit[];
}

/** What the sub-tenants in a `tenantsFrom` ConfigMap must keep within. */
export interface Delegation {
  readonly parent: string;
  readonly parentLimits: Tenant['limits'];
  readonly takenNames: readonly string[];
}

export const SYSTEM_TENANT = 'system';
export const DEFAULT_TENANT = 'default';
export const SYSTEM_NAMESPACE = 'kube-system';
export const TENANT_PLACEHOLDER = '{tenant}';
export const CONFIG_MAP_REFERENCE = /^([a-z0-9-]{1,63})\/([a-z0-9][a-z0-9.-]{0,252})$/;

/** Under four light requests in flight, a server mostly waits for the network and for etcd. */
const AUTO_SEATS: SeatRange = { min: 4, max: 10_000 };
const SHARES = 10;
const SYSTEM_SHARES = 100;
const QUEUING = { queues: 64, handSize: 6, maxWaitMs: 15_000 };
const LIMITS = { seats: Infinity, queued: 2000, watches: 5000, streams: 200 };
export const NO_LIMITS = {
  seats: Infinity,
  queued: Infinity,
  watches: Infinity,
  streams: Infinity,
};
const NONE: readonly never[] = [];
const SYSTEM_SUBJECTS: readonly Subject[] = [
  { kind: 'Group', name: 'system:masters' },
  { kind: 'Group', name: 'system:nodes' },
  { kind: 'User', name: 'system:kube-controller-manager' },
  { kind: 'User', name: 'system:kube-scheduler' },
  { kind: 'ServiceAccount', namespace: SYSTEM_NAMESPACE, name: '*' },
];

type Defaults = PolicyEntries['defaults'];

/** Fills in the defaults and the built-in tenants. What many tenants inherit, they hold in common. */
export function completePolicy(entries: PolicyEntries): Policy {
  const { defaults, tenants: listed = [] } = entries;
  const builtIn = [SYSTEM_TENANT, DEFAULT_TENANT]
    .filter((name) => !listed.some((entry) => entry.name === name))
    .map((name) => ({ name }));
  const unlisted: PolicyTenant = {
    name: '',
    parent: undefined,
    shares: defaults?.shares ?? SHARES,
    exempt: false,
    shared: false,
    mode: entries.mode ?? 'enforce',
    queuing: queuingOf(defaults?.queuing, QUEUING),
    limits: limitsOf({}, defaults),
    rateLimits: defaults?.rateLimits ?? NONE,
    limitsPerFlow: false,
    subjects: NONE,
    namespaces: NONE,
    namespaceSelector: undefined,
    subTenants: NONE,
    tenantsFrom: undefined,
  };
  return {
    seats: completeSeats(entries.seats),
    targetSlowdown: entries.targetSlowdown,
    tenants: [...listed, ...builtIn].map((entry) => completeTenant(entry, unlisted, defaults)),
    impersonators: entries.impersonators ?? NONE,
    discover: entries.discover ?? NONE,
    unlisted,
    rateLimits: entries.rateLimits ?? NONE,
  };
}

export const BUILT_IN_POLICY: Policy = completePolicy({ version: 1 });

export function limitsOf(
  { exempt, limits }: Pick<TenantEntry, 'exempt' | 'limits'>,
  defaults: Defaults,
): Tenant['limits'] {
  return { ...(exempt ? NO_LIMITS : { ...LIMITS, ...defaults?.limits }), ...limits };
}

/** A limit above the parent's, as in an entry from before the parent's was lowered, is the parent's. */
export function completeSubTenant(entry: SubTenantEntry, parent: PolicyTenant): PolicyTenant {
  const lower = (key: keyof Tenant['limits']): number =>
    Math.min(entry.limits?.[key] ?? Infinity, parent.limits[key]);
  return {
    ...parent,
    name: `${parent.name}/${entry.name}`,
    parent,
    shares: entry.shares ?? REMAINDER_SHARES,
    queuing: queuingOf(entry.queuing, parent.queuing),
    limits: {
      seats: lower('seats'),
      queued: lower('queued'),
      watches: lower('watches'),
      streams: lower('streams'),
    },
    rateLimits: entry.rateLimits ?? NONE,
    subjects: entry.subjects ?? NONE,
    namespaces: entry.namespaces ?? NONE,
    namespaceSelector: entry.namespaceSelector,
    subTenants: NONE,
    tenantsFrom: undefined,
  };
}

export function delegationOf({ name, limits, subTenants }: PolicyTenant): Delegation {
  return { parent: name, parentLimits: limits, takenNames: subTenants.map(ownNameOf) };
}

/** A sub-tenant's name without its parent's. */
export function ownNameOf({ name }: Tenant): string {
  return name.slice(name.indexOf('/') + 1);
}

function completeSeats(seats: PolicyEntries['seats']): SeatRange {
  if (seats === undefined || seats === 'auto') return AUTO_SEATS;
  if (typeof seats === 'number') return { min: seats, max: seats };
  const min = seats.min ?? Math.min(AUTO_SEATS.min, seats.max ?? Infinity);
  return { min, max: seats.max ?? Math.max(AUTO_SEATS.max, min) };
}

function completeTenant(
  entry: TenantEntry,
  unlisted: PolicyTenant,
  defaults: Defaults,
): PolicyTenant {
  const isSystem = entry.name === SYSTEM_TENANT;
  const { exempt = false, subjects = NONE } = entry;
  const tenant = {
    ...unlisted,
    name: entry.name,
    shares: entry.shares ?? (isSystem ? SYSTEM_SHARES : unlisted.shares),
    exempt,
    shared: entry.shared ?? false,
    mode: entry.mode ?? unlisted.mode,
    queuing: entry.queuing
      ? queuingOf({ ...defaults?.queuing, ...entry.queuing }, QUEUING)
      : unlisted.queuing,
    limits: exempt || entry.limits ? limitsOf(entry, defaults) : unlisted.limits,
    rateLimits: entry.rateLimits ?? (exempt ? NONE : unlisted.rateLimits),
    limitsPerFlow: entry.name === DEFAULT_TENANT,
    subjects: isSystem ? withSystemSubjects(subjects) : subjects,
    namespaces: entry.namespaces ?? NONE,
    namespaceSelector: entry.namespaceSelector,
    tenantsFrom: entry.tenantsFrom,
  };
  tenant.subTenants = entry.tenants?.map((sub) => completeSubTenant(sub, tenant)) ?? NONE;
  return tenant;
}

function queuingOf(
  written: TenantEntry['queuing'],
  inherited: Tenant['queuing'],
): Tenant['queuing'] {
  const { queues = inherited.queues, handSize = inherited.handSize, maxWait } = written ?? {};
  return {
    queues,
    handSize: Math.min(handSize, queues),
    maxWaitMs: maxWait ?? inherited.maxWaitMs,
  };
}

function withSystemSubjects(subjects: readonly Subject[]): Subject[] {
  const isNew = (subject: Subject): boolean =>
    !SYSTEM_SUBJECTS.some((known) => isDeepStrictEqual(known, subject));
  return [...SYSTEM_SUBJECTS, ...subjects.filter(isNew)];
}
