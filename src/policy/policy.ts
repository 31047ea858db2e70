import { isDeepStrictEqual } from 'node:util';
import type { LabelSelector } from '../kube/label-selector.ts';
import type { PolicyEntries, TenantEntry } from './schema.ts';
import type { RateLimit, SeatRange, Tenant } from './tenant.ts';

/** As in a RoleBinding, but `*` in a name or namespace matches any text. */
export type Subject =
  | { readonly kind: 'User' | 'Group'; readonly name: string }
  | { readonly kind: 'ServiceAccount'; readonly namespace: string; readonly name: string };

/** A tenant's terms, and who and what belongs to it. */
export interface PolicyTenant extends Tenant {
  readonly subjects: readonly Subject[];
  readonly namespaces: readonly string[];
  readonly namespaceSelector: LabelSelector | undefined;
}

export interface Policy {
  readonly seats: SeatRange;
  /** In the order that decides who pays. Always includes `system` and `default`. */
  readonly tenants: readonly PolicyTenant[];
  readonly impersonators: readonly Subject[];
  readonly rateLimits: readonly RateLimit[];
}

export const SYSTEM_TENANT = 'system';
export const DEFAULT_TENANT = 'default';

/** Under four light requests in flight, a server mostly waits for the network and for etcd. */
const AUTO_SEATS: SeatRange = { min: 4, max: 1000 };
const SHARES = 10;
const SYSTEM_SHARES = 100;
const QUEUING = { queues: 64, handSize: 6, maxWait: 15_000 };
const LIMITS = { seats: Infinity, queued: 2000, watches: 5000, streams: 200 };
const NO_LIMITS = { seats: Infinity, queued: Infinity, watches: Infinity, streams: Infinity };
const SYSTEM_SUBJECTS: readonly Subject[] = [
  { kind: 'Group', name: 'system:masters' },
  { kind: 'Group', name: 'system:nodes' },
  { kind: 'User', name: 'system:kube-controller-manager' },
  { kind: 'User', name: 'system:kube-scheduler' },
  { kind: 'ServiceAccount', namespace: 'kube-system', name: '*' },
];

/** Fills in the defaults and the built-in tenants. */
export function completePolicy(entries: PolicyEntries): Policy {
  const listed = entries.tenants ?? [];
  const builtIn = [SYSTEM_TENANT, DEFAULT_TENANT]
    .filter((name) => !listed.some((entry) => entry.name === name))
    .map((name) => ({ name }));
  return {
    seats: completeSeats(entries.seats),
    tenants: [...listed, ...builtIn].map((entry) => completeTenant(entry, entries.defaults)),
    impersonators: entries.impersonators ?? [],
    rateLimits: [],
  };
}

export const BUILT_IN_POLICY: Policy = completePolicy({ version: 1 });

function completeSeats(seats: PolicyEntries['seats']): SeatRange {
  if (seats === undefined || seats === 'auto') return AUTO_SEATS;
  if (typeof seats === 'number') return { min: seats, max: seats };
  const min = seats.min ?? Math.min(AUTO_SEATS.min, seats.max ?? Infinity);
  return { min, max: seats.max ?? Math.max(AUTO_SEATS.max, min) };
}

function completeTenant(entry: TenantEntry, defaults: PolicyEntries['defaults']): PolicyTenant {
  const isSystem = entry.name === SYSTEM_TENANT;
  const { exempt = false, subjects = [] } = entry;
  const { queues, handSize, maxWait } = { ...QUEUING, ...defaults?.queuing, ...entry.queuing };
  const inheritedLimits = exempt ? NO_LIMITS : { ...LIMITS, ...defaults?.limits };
  return {
    name: entry.name,
    parent: undefined,
    mode: 'enforce',
    rateLimits: [],
    shares: entry.shares ?? (isSystem ? SYSTEM_SHARES : (defaults?.shares ?? SHARES)),
    exempt,
    queuing: { queues, handSize: Math.min(handSize, queues), maxWaitMs: maxWait },
    limits: { ...inheritedLimits, ...entry.limits },
    limitsPerFlow: entry.name === DEFAULT_TENANT,
    subjects: isSystem ? withSystemSubjects(subjects) : subjects,
    namespaces: entry.namespaces ?? [],
    namespaceSelector: entry.namespaceSelector,
  };
}

function withSystemSubjects(subjects: readonly Subject[]): Subject[] {
  const isNew = (subject: Subject): boolean =>
    !SYSTEM_SUBJECTS.some((known) => isDeepStrictEqual(known, subject));
  return [...SYSTEM_SUBJECTS, ...subjects.filter(isNew)];
}
