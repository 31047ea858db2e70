import { LRUCache } from 'lru-cache';
import type { RequestInfo } from '../kube/request/request-info.ts';

const LIFETIME_MS = 5 * 60_000;
export const MAX_GRANTS_PER_FLOW = 1000;
/** One controller of a shared tenant works in the namespaces of all the others. */
export const MAX_GRANTS_PER_SHARED_FLOW = 10_000;
const MAX_GRANTS = 100_000;
const MAX_KEY_LENGTH = 512;

/** When each grant expires, oldest first. */
type Grants = Map<string, number>;

/**
 * Remembers what the API server lately allowed each caller to do. Memory is budgeted by flow, so a
 * caller, or a namespace full of service accounts, can push out only its own entries.
 */
export class RecentAccess {
  private readonly byFlow = new LRUCache<string, { readonly grants: Grants }>({
    maxSize: MAX_GRANTS,
    // The flow's own record weighs about as much as two grants.
    sizeCalculation: ({ grants }) => grants.size + 2,
  });

  constructor(private readonly nowMs: () => number) {}

  has(flow: string, username: string, request: RequestInfo): boolean {
    const expiresMs = this.byFlow.get(flow)?.grants.get(keyOf(username, request));
    return expiresMs !== undefined && this.nowMs() < expiresMs;
  }

  grant(flow: string, username: string, request: RequestInfo, maxGrants: number): void {
    const key = keyOf(username, request);
    if (key.length > MAX_KEY_LENGTH) return;
    const grants = this.byFlow.get(flow)?.grants ?? new Map<string, number>();
    const nowMs = this.nowMs();
    const isNew = !grants.delete(key);
    grants.set(key, nowMs + LIFETIME_MS);
    if (!isNew) return;

    for (const [oldest, expiresMs] of grants) {
      if (grants.size <= maxGrants && nowMs < expiresMs) break;
      grants.delete(oldest);
    }
    // The cache weighs a value again only if it is another object.
    this.byFlow.set(flow, { grants });
  }

  revoke(flow: string, username: string, request: RequestInfo): void {
    this.byFlow.peek(flow)?.grants.delete(keyOf(username, request));
  }
}

/** Only the last part can hold a slash. `join` copies, so a key does not keep a long URL alive. */
function keyOf(
  username: string,
  { namespace, verb, apiGroup, resource, subresource }: RequestInfo,
): string {
  return [namespace, verb, apiGroup, resource, subresource, username].join('/');
}
