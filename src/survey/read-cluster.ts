import type { V1ClusterRoleBinding, V1RoleBinding } from '@kubernetes/client-node';
import { allowing, listAll, listObjects, type Api } from '../kube-client/objects.ts';
import type { Labels } from '../kube/label-selector.ts';
import type { Subject } from '../policy/policy.ts';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const ACCOUNT_NAME = /^system:serviceaccount:([^:]+):([^:]+)$/;

export interface Binding {
  readonly subject: Subject;
  readonly namespace: string;
  readonly role: string;
}

export interface CapsuleTenant {
  readonly name: string;
  readonly namespaces: readonly string[];
  readonly owners: readonly Subject[];
}

/** All that a cluster tells of its teams. */
export interface Survey {
  readonly labelsByNamespace: ReadonlyMap<string, Labels>;
  readonly bindings: readonly Binding[];
  /** Those of ClusterRoleBindings. */
  readonly clusterSubjects: readonly Subject[];
  readonly capsuleTenants: readonly CapsuleTenant[];
  /** What the user may not list. */
  readonly unread: readonly string[];
}

interface WrittenSubject {
  readonly kind: string;
  readonly name: string;
  readonly namespace?: string;
}

export async function readNamespaceLabels(api: Api): Promise<Map<string, Labels>> {
  const namespaces = await listAll(api, '/api/v1/namespaces');
  return new Map(namespaces.map(({ metadata }) => [metadata.name, metadata.labels ?? {}]));
}

/** Only lists. */
export async function surveyCluster(api: Api): Promise<Survey> {
  const unread: string[] = [];
  const optional = <T>(what: string, reading: Promise<T[]>): Promise<T[]> =>
    reading.catch((error: unknown) => {
      allowing(403)(error);
      unread.push(what);
      return [];
    });
  const [labelsByNamespace, bindings, clusterBindings, capsuleTenants] = await Promise.all([
    readNamespaceLabels(api),
    optional('RoleBindings', readBindings(api)),
    optional(
      'ClusterRoleBindings',
      listAll<V1ClusterRoleBinding>(api, `${RBAC}/clusterrolebindings`),
    ),
    optional("Capsule's Tenants", readCapsuleTenants(api)),
  ]);
  const clusterSubjects = clusterBindings.flatMap(({ subjects = [] }) =>
    subjects.map((each) => subjectOf(each, '')),
  );
  return { labelsByNamespace, bindings, clusterSubjects, capsuleTenants, unread };
}

async function readBindings(api: Api): Promise<Binding[]> {
  const bindings = [];
  for await (const { metadata, subjects = [], roleRef } of listObjects<V1RoleBinding>(
    api,
    `${RBAC}/rolebindings`,
  )) {
    const { namespace = '' } = metadata;
    for (const subject of subjects)
      bindings.push({ subject: subjectOf(subject, namespace), namespace, role: roleRef.name });
  }
  return bindings;
}

async function readCapsuleTenants(api: Api): Promise<CapsuleTenant[]> {
  type Written = { spec?: { owners?: WrittenSubject[] }; status?: { namespaces?: string[] } };
  const tenants = await listAll<Written>(api, '/apis/capsule.clastix.io/v1beta2/tenants').catch(
    allowing(404),
  );
  return (tenants ?? []).map(({ metadata, spec, status }) => ({
    name: metadata.name,
    namespaces: status?.namespaces ?? [],
    owners: (spec?.owners ?? []).map((owner) => subjectOf(owner, '')),
  }));
}

/** A service account may also be written by its user name. */
function subjectOf({ kind, name, namespace }: WrittenSubject, boundIn: string): Subject {
  const [, home, account] = (kind !== 'Group' && ACCOUNT_NAME.exec(name)) || [];
  if (home && account) return { kind: 'ServiceAccount', namespace: home, name: account };
  if (kind === 'ServiceAccount') return { kind, namespace: namespace ?? boundIn, name };
  return { kind: kind === 'Group' ? 'Group' : 'User', name };
}
