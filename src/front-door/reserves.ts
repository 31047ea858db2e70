// What the control plane cannot wait for starts at once, in a reserve: an exempt tenant with a bound on its
// seats. There are several, so that those who can fill one cannot fill another.
import { isLeaseRenewal } from '../admission/brakes/brake.ts';
import { isCollection } from '../admission/cost/cost-estimate.ts';
import type { RequestInfo } from '../kube/request/request-info.ts';
import { ANONYMOUS, type UserInfo } from '../kube/user-info.ts';
import { BUILT_IN_POLICY } from '../policy/complete-policy.ts';
import {
  SYSTEM_NAMESPACE,
  SYSTEM_TENANT,
  type Policy,
  type PolicyTenant,
} from '../policy/policy.ts';
import { homeNamespaceOf } from '../tenancy/index/subject-index.ts';

/** No policy can write a name with a colon. APF as shipped keeps about 120 seats for leaders and nodes. */
const SEATS_BY_RESERVE = {
  'system:heartbeats': 128,
  'system:reviews': 64,
  'system:callbacks': 32,
  'system:health': 8,
};
/** A kubelet has one for each ConfigMap and Secret that its pods use. */
const LEAST_SYSTEM_WATCHES = 200_000;
const COMPONENTS = new Set([
  'system:kube-controller-manager',
  'system:kube-scheduler',
  'system:cloud-controller-manager',
]);
const HEALTH_PATH = /^\/(healthz|livez|readyz)(\/|$)/;

export type Reserve = keyof typeof SEATS_BY_RESERVE;

export function isControlPlane(user: UserInfo): boolean {
  return (
    COMPONENTS.has(user.username) ||
    user.groups.includes('system:nodes') ||
    homeNamespaceOf(user) === SYSTEM_NAMESPACE
  );
}

/** Who calls decides, and the request only narrows that. */
export function reserveFor(
  user: UserInfo,
  request: RequestInfo,
  isCalledByServer: boolean,
): Reserve | undefined {
  const { lifetime, verb, apiGroup, resource, subresource, isResourceRequest, path } = request;
  if (lifetime !== 'short') return undefined;
  const isHealthCheck = !isResourceRequest && HEALTH_PATH.test(path);
  // Load balancers and kubeadm have no credential.
  if (user.username === ANONYMOUS.username) return isHealthCheck ? 'system:health' : undefined;
  if (isControlPlane(user)) {
    const isNodeStatus =
      apiGroup === '' && resource === 'nodes' && (verb === 'get' || subresource === 'status');
    const isLease = isLeaseRenewal({ ...request, verb: verb === 'create' ? 'update' : verb });
    if (isLease || isNodeStatus || isHealthCheck) return 'system:heartbeats';
  }
  const isReview = resource === 'tokenreviews' || resource === 'subjectaccessreviews';
  if (isReview && (isCalledByServer || isControlPlane(user))) return 'system:reviews';
  // The same pod is often a controller too, which no request waits for while it lists the cluster.
  const isClusterWide = isCollection(request) && request.namespace === '';
  return isCalledByServer && !isClusterWide ? 'system:callbacks' : undefined;
}

/** Adds the reserves, and keeps what was meant for tenants from holding the control plane. */
export function withReserves(policy: Policy): Policy {
  const builtIn = BUILT_IN_POLICY.unlisted;
  const reserves = Object.entries(SEATS_BY_RESERVE).map(([name, seats]) => ({
    ...{ ...builtIn, name, exempt: true },
    limits: { ...builtIn.limits, seats },
  }));
  const tenants = policy.tenants.map((tenant) => {
    if (tenant.name !== SYSTEM_TENANT) return tenant;
    const own = (key: keyof PolicyTenant['limits']): number =>
      (tenant.limits[key] === policy.unlisted.limits[key] ? builtIn : tenant).limits[key];
    const watches = Math.max(own('watches'), LEAST_SYSTEM_WATCHES);
    const limits = { seats: own('seats'), queued: own('queued'), streams: own('streams'), watches };
    const rateLimits = tenant.rateLimits === policy.unlisted.rateLimits ? [] : tenant.rateLimits;
    return { ...tenant, limits, rateLimits, skipsOverallRateLimits: true };
  });
  return { ...policy, tenants: [...tenants, ...reserves] };
}
