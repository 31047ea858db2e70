// Which entry of the policy made a match. The indexes keep only that there was one, so each entry
// of the tenant is tried here by itself, with the same matchers.
import { selects, type Labels } from '../../kube/label-selector.ts';
import type { UserInfo } from '../../kube/user-info.ts';
import { matchesPieces, piecesOf } from '../../policy/pattern.ts';
import type { DiscoveryRule, PolicyTenant, Subject } from '../../policy/policy.ts';
import { nameInNamespace, namesInCaller } from '../discovery/discovered-names.ts';
import { homeNamespaceOf, SubjectIndex } from '../index/subject-index.ts';

export function howMember(
  tenant: PolicyTenant,
  user: UserInfo,
  labelsOf: (namespace: string) => Labels | undefined,
  discover: readonly DiscoveryRule[],
): string {
  const subjects = new SubjectIndex<Subject>();
  for (const subject of tenant.subjects) subjects.add(subject, subject);
  const [subject] = subjects.match(user);
  if (subject) return `subjects: ${formatSubject(subject)}`;
  const rule = discover.find((candidate) => namesInCaller(candidate, user).includes(tenant.name));
  if (rule) return formatRule(rule);
  const home = homeNamespaceOf(user) ?? '';
  return `its namespace ${home}, through ${howHeld(tenant, home, labelsOf(home), discover)}`;
}

export function howHeld(
  { name, namespaces, namespaceSelector }: PolicyTenant,
  namespace: string,
  labels: Labels = {},
  discover: readonly DiscoveryRule[],
): string {
  const pattern = namespaces.find((candidate) => matchesPieces(piecesOf(candidate), namespace));
  if (pattern !== undefined) return `namespaces: ${pattern}`;
  if (namespaceSelector && selects(namespaceSelector, labels)) return 'namespaceSelector';
  return discover
    .filter((rule) => nameInNamespace(rule, namespace, labels) === name)
    .map(formatRule)
    .join(', ');
}

export function formatSubject(subject: Subject): string {
  const namespace = subject.kind === 'ServiceAccount' ? `${subject.namespace}/` : '';
  return `${subject.kind} ${namespace}${subject.name}`;
}

function formatRule({ from, value }: DiscoveryRule): string {
  return `discover: ${from} ${value}`;
}
