import type { Subject } from '../policy/policy.ts';
import type { Survey } from './read-cluster.ts';

/** Controllers that work in every tenant's namespaces, by the names of their service accounts. */
const WELL_KNOWN: Readonly<Record<string, RegExp>> = {
  argocd: /argocd-(application-controller|server|applicationset-controller)$/,
  'argo-workflows': /argo-workflows?-.*controller$|^argo$/,
  flux: /^(kustomize|helm|source)-controller$/,
  'cert-manager': /cert-manager(-cainjector)?$/,
  'external-secrets': /external-secrets$/,
  'sealed-secrets': /sealed-secrets(-controller)?$/,
  crossplane: /^crossplane$/,
  kyverno: /^kyverno(-\w+-controller)?$/,
  gatekeeper: /^gatekeeper-admin$/,
  keda: /^keda-operator$/,
  velero: /^velero(-server)?$/,
  tekton: /^tekton-pipelines-controller$/,
  capsule: /^capsule(-controller-manager)?$/,
};
const IMPERSONATOR = /^(capsule-proxy|kube-oidc-proxy)$/;

export interface Controllers {
  /** By the controller's name. */
  readonly shared: ReadonlyMap<string, readonly Subject[]>;
  readonly impersonators: readonly Subject[];
  readonly namespaces: ReadonlySet<string>;
}

/** Only a ClusterRoleBinding counts, which no tenant can make. Those in `kube-system` stay with `system`. */
export function controllersIn({ clusterSubjects }: Survey): Controllers {
  const accounts = new Map(
    clusterSubjects.flatMap((each) =>
      each.kind === 'ServiceAccount' && each.namespace !== 'kube-system'
        ? [[`${each.namespace}/${each.name}`, each] as const]
        : [],
    ),
  );
  const matching = (pattern: RegExp): Extract<Subject, { namespace: string }>[] =>
    [...accounts.values()].filter(({ name }) => pattern.test(name));
  const found = Object.entries(WELL_KNOWN).map(
    ([name, pattern]) => [name, matching(pattern)] as const,
  );
  const impersonators = matching(IMPERSONATOR);
  const namespaces = [...found.flatMap(([, subjects]) => subjects), ...impersonators].map(
    ({ namespace }) => namespace,
  );
  return {
    shared: new Map(found.filter(([, subjects]) => subjects.length > 0)),
    impersonators,
    namespaces: new Set(namespaces),
  };
}
