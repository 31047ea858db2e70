// The priority level and the two FlowSchemas that hold a confinement.
import type {
  FlowcontrolV1Subject,
  V1FlowSchemaSpec,
  V1PolicyRulesWithSubjects,
  V1PriorityLevelConfigurationSpec,
} from '@kubernetes/client-node';
import type { Brake } from '../../admission/brakes/brake.ts';
import type { Plain } from '../../kube-client/objects.ts';
import { allAccountsIn, homeOf, type Confined } from './confined.ts';

/** After APF's own schemas for the control plane, which end at 900, and before the 1000 of a custom one. */
const PRECEDENCE = 950;
/** Where a service account's requests go as APF is shipped. */
const LEVEL_FOR_LEASES = 'workload-low';
const EVERYWHERE = { clusterScope: true, namespaces: ['*'] };
const EVERYTHING = {
  resourceRules: [{ verbs: ['*'], apiGroups: ['*'], resources: ['*'], ...EVERYWHERE }],
  nonResourceRules: [{ verbs: ['*'], nonResourceURLs: ['*'] }],
};

/** One share, so that the other levels keep their seats. It grows by borrowing those that they leave idle. */
export function levelSpec(size: number): Plain<V1PriorityLevelConfigurationSpec> {
  return {
    type: 'Limited',
    limited: {
      nominalConcurrencyShares: 1,
      lendablePercent: 0,
      borrowingLimitPercent: Math.round(100 * (size - 1)),
      limitResponse: { type: 'Queue', queuing: { queues: 64, handSize: 4, queueLengthLimit: 50 } },
    },
  };
}

export function schemaSpec(
  level: string,
  confined: readonly Confined[],
  brakes: readonly Brake[],
): Plain<V1FlowSchemaSpec> {
  const rules = [undefined, ...brakes].flatMap((brake) => {
    const subjects = confined.filter((each) => each.brake === brake?.id).map(subjectOf);
    return subjects.length > 0 ? [{ subjects, ...(brake ? rulesOf(brake) : EVERYTHING) }] : [];
  });
  return specOf(level, PRECEDENCE, rules);
}

/** A rule cannot leave a resource out, so an earlier schema takes the Leases. Who loses one lists everything again. */
export function leaseSchemaSpec(confined: readonly Confined[]): Plain<V1FlowSchemaSpec> {
  const leases = {
    verbs: ['*'],
    apiGroups: ['coordination.k8s.io'],
    resources: ['leases'],
    ...EVERYWHERE,
  };
  return specOf(LEVEL_FOR_LEASES, PRECEDENCE - 1, [
    { subjects: confined.map(subjectOf), resourceRules: [leases] },
  ]);
}

function specOf(
  name: string,
  matchingPrecedence: number,
  rules: Plain<V1PolicyRulesWithSubjects>[],
): Plain<V1FlowSchemaSpec> {
  return {
    matchingPrecedence,
    priorityLevelConfiguration: { name },
    distinguisherMethod: { type: 'ByUser' },
    rules,
  };
}

function subjectOf({ user }: Confined): Plain<FlowcontrolV1Subject> {
  const namespace = homeOf(user);
  return namespace !== undefined && user === allAccountsIn(namespace)
    ? { kind: 'ServiceAccount', serviceAccount: { namespace, name: '*' } }
    : { kind: 'User', user: { name: user } };
}

function rulesOf({
  verbs,
  resources,
  namespaces,
}: Brake): Omit<Plain<V1PolicyRulesWithSubjects>, 'subjects'> {
  // APF takes `*` only alone.
  const orAll = (values: readonly string[]): string[] =>
    values.length === 0 || values.includes('*') ? ['*'] : [...values];
  if ([verbs, resources, namespaces].every((values) => orAll(values)[0] === '*')) return EVERYTHING;
  const resourceRules = orAll(resources).map((written) => {
    const [, name = '', group = '*', subresource = ''] =
      /^([^./]*)(?:\.([^/]*))?(.*)$/s.exec(written) ?? [];
    const where = { clusterScope: orAll(namespaces)[0] === '*', namespaces: orAll(namespaces) };
    return { verbs: orAll(verbs), apiGroups: [group], resources: [name + subresource], ...where };
  });
  return { resourceRules };
}
