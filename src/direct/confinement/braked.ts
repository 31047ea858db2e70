// What APF can match of a brake.
import type { Brake } from '../../admission/brakes/brake.ts';
import { NON_RESOURCE_VERBS } from '../../kube/request/verbs.ts';
import { matchesPieces, piecesOf } from '../../policy/pattern.ts';
import type { DirectTrafficMode, Subject } from '../../policy/policy.ts';
import type { Tenant } from '../../policy/tenant.ts';
import type { BrakeScope } from '../../telemetry/activity/direct-view.ts';
import type { Tenancy } from '../../tenancy/tenancy.ts';
import type { Attributor } from '../sampling/attribution.ts';
import { allAccountsIn, homeOf, type Confined } from './confined.ts';

const NAMESPACE = /^(\*|[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)$/;
const hasPattern = (text: string): boolean => text.includes('*') && text !== '*';

/** Undefined if it can be matched. Confining more than the brake names would surprise its operator. */
function whyUnmatchable({
  userAgent,
  verbs,
  resources,
  namespaces,
}: BrakeScope): string | undefined {
  if (userAgent !== undefined) return 'APF cannot match user agents';
  const verb = verbs.find((each) => NON_RESOURCE_VERBS.includes(each));
  if (verb !== undefined) return `APF cannot match the verb ${verb}`;
  const isPlain = !resources.some(hasPattern) && namespaces.every((name) => NAMESPACE.test(name));
  return isPlain ? undefined : 'APF matches only whole names of resources and namespaces';
}

export function effectOfBrake(brake: BrakeScope, mode: DirectTrafficMode): string {
  const why =
    mode === 'confine' ? whyUnmatchable(brake) : 'the policy does not say "directTraffic: confine"';
  return why
    ? `Direct traffic is not held: ${why}.`
    : 'Direct traffic is confined too, whatever the rate, unless its tenant is system, exempt, shared or observed. APF cannot hold system:masters, exec or logs.';
}

/** The subjects of a brake: those that it or the policy names, and those that were seen going direct. */
export function brakedBy(
  brake: Brake,
  {
    tenancy,
    attributor,
    seenUsers,
  }: { tenancy: Tenancy; attributor: Attributor; seenUsers: readonly string[] },
): Confined[] {
  if (whyUnmatchable(brake) !== undefined) return [];
  const pieces = piecesOf(brake.user ?? '*');
  const isTenant = ({ name, parent }: Tenant): boolean =>
    [undefined, name, parent?.name].includes(brake.tenant);
  const subjects =
    brake.tenant === undefined ? [] : (tenancy.tenantNamed(brake.tenant)?.subjects ?? []);
  const named = [brake.user ?? '*', ...subjects.flatMap(userOf)].filter(
    (user) => !user.includes('*'),
  );
  const namespaces = brake.user === undefined ? [...tenancy.namespaceNames()] : [];
  const candidates = [
    ...new Set([
      ...named,
      ...seenUsers.filter((user) => !user.endsWith('*')),
      ...namespaces.map(allAccountsIn),
    ]),
  ];
  return candidates.flatMap((user) => {
    const { tenant, party, mayConfine } = attributor.attribute({ user, level: '', namespace: '' });
    if (!mayConfine || !isTenant(tenant) || !matchesPieces(pieces, user)) return [];
    const isWhole =
      !user.endsWith(':*') || attributor.tenantOfAccountsIn(homeOf(user) ?? '') !== undefined;
    return isWhole ? [{ user, tenant: tenant.name, party, brake: brake.id }] : [];
  });
}

function userOf(subject: Subject): string[] {
  if (subject.kind === 'Group') return [];
  return [
    subject.kind === 'ServiceAccount'
      ? `system:serviceaccount:${subject.namespace}:${subject.name}`
      : subject.name,
  ];
}
