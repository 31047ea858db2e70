import type { RequestInfo } from '../../kube/request/request-info.ts';
import { matchesPieces, piecesOf } from '../../policy/pattern.ts';
import type { RateLimit } from '../../policy/tenant.ts';

/** A request must match every list. An empty list matches all. */
export type RequestFilter = Pick<RateLimit, 'verbs' | 'apiGroups' | 'resources' | 'userAgents'>;

export type RequestMatcher = (request: RequestInfo, userAgent: string) => boolean;

export function matcherOf({
  verbs,
  apiGroups,
  resources,
  userAgents,
}: RequestFilter): RequestMatcher {
  const resourceMatchers = resources.map(resourceMatcherOf);
  const agentPatterns = userAgents.map(piecesOf);
  const matchesAgent = (text: string): boolean =>
    agentPatterns.some((pieces) => matchesPieces(pieces, text));
  return (request, userAgent) =>
    (verbs.length === 0 || verbs.includes(request.verb)) &&
    (apiGroups.length === 0 ||
      (request.isResourceRequest && apiGroups.includes(request.apiGroup))) &&
    (resources.length === 0 || resourceMatchers.some((matches) => matches(request))) &&
    (userAgents.length === 0 || matchesAgent(userAgent) || matchesAgent(productOf(userAgent)));
}

/** As in RBAC, `pods` is not `pods/log`. Either half may be `*`, which stands for any that is there. */
function resourceMatcherOf(pattern: string): (request: RequestInfo) => boolean {
  const [resource = '', subresource = ''] = pattern.split('/');
  const matches = (wanted: string, actual: string): boolean =>
    wanted === '*' ? actual !== '' : wanted === actual;
  return (request) =>
    matches(resource, request.resource) && matches(subresource, request.subresource);
}

/** `kubectl` in `kubectl/v1.34.3 (linux/amd64)`. */
function productOf(userAgent: string): string {
  return userAgent.split('/', 1)[0] ?? '';
}
