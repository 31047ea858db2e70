import { isDeepStrictEqual } from 'node:util';
import {
  DEFAULT_TENANT,
  limitsOf,
  SYSTEM_NAMESPACE,
  SYSTEM_TENANT,
  type Policy,
  type PolicyTenant,
  type Subject,
} from './policy.ts';
import type { PolicyEntries } from './schema/policy-schema.ts';
import type { SubTenantEntry, TenantEntry } from './schema/tenant-schema.ts';
import { REMAINDER_SHARES, type SeatRange, type Tenant } from './tenant.ts';

/** Under four light requests in flight, a server mostly waits for the network and for etcd. */
const AUTO_SEATS: SeatRange = { min: 4, max: 10_000 };
const SHARES = 10;
const SYSTEM_SHARES = 100;
const QUEUING = { queues: 64, handSize: 6, maxWaitMs: 15_000 };
const NONE: readonly never[] = [];
const SYSTEM_SUBJECTS: readonly Subject[] = [
  { kind: 'Group', name: 'system:masters' },
  { kind: 'Group', name: 'kubeadm:cluster-admins' },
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
    directTraffic: entries.directTraffic,
    tenants: [...listed, ...builtIn].map((entry) => completeTenant(entry, unlisted, defaults)),
    impersonators: entries.impersonators ?? NONE,
    discover: entries.discover ?? NONE,
    unlisted,
    rateLimits: entries.rateLimits ?? NONE,
  };
}

export const BUILT_IN_POLICY: Policy = completePolicy({ version: 1 });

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
