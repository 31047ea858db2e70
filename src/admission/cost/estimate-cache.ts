import { LRUCache } from 'lru-cache';
import type { ListOptions, RequestInfo } from '../../kube/request/request-info.ts';
import type { Payer } from '../../policy/tenant.ts';
import { CostEstimate, isCollection } from './cost-estimate.ts';

const MAX_ESTIMATES = 20_000;
/** So that one caller's made-up paths cannot push out what is known of everyone else's. */
const MAX_CLASSES_PER_OWNER = 4000;
/** Above any real tenant, flow, resource and namespace together. */
const MAX_KEY_LENGTH = 512;
/** Room for a set of a hundred long values, and the keys after it. */
const MAX_SELECTOR_LENGTH = 8192;
/** What follows `=`, `==` or `!=`, or the set of an `in` or `notin`, which may have been cut short. */
const SELECTOR_VALUES = /(=)[^,]*|(\()[^)]*\)?/g;

function withoutValues(selector: string): string {
  return selector.slice(0, MAX_SELECTOR_LENGTH).replace(SELECTOR_VALUES, '$1$2');
}

/** Selectors count by their keys and operators, limits by their order of magnitude. */
function shapeOf(options: ListOptions): string {
  const selectors = `${withoutValues(options.labelSelector)};${withoutValues(options.fieldSelector)}`;
  const source = options.resourceVersion === '' ? 'latest' : 'cache';
  const replay = options.sendsInitialEvents ? 'replay' : '';
  return `${Math.ceil(Math.log2(options.limit + 1))} ${source} ${replay} ${selectors}`;
}

/** The classes of request seen lately. One that has been forgotten is merely unknown again. */
export class EstimateCache {
  private readonly corrections = {
    watch: { ratio: 1 },
    list: { ratio: 1 },
    get: { ratio: 1 },
    other: { ratio: 1 },
  };
  private readonly keysByOwner = new Map<string, Set<string>>();
  private readonly estimates = new LRUCache<string, { owner: string; found: CostEstimate }>({
    max: MAX_ESTIMATES,
    dispose: ({ owner }, key) => {
      const keys = this.keysByOwner.get(owner);
      if (keys?.delete(key) && keys.size === 0) this.keysByOwner.delete(owner);
    },
  });

  estimateFor({ tenant, flow }: Payer, request: RequestInfo): CostEstimate {
    const { verb, apiGroup, resource, subresource, namespace, listOptions } = request;
    // Strangers share `default`, so what one of them does must not colour another's requests.
    const asker = tenant.limitsPerFlow ? `${tenant.name} ${flow}` : tenant.name;
    const subject = request.isResourceRequest
      ? `${apiGroup}/${resource}/${subresource}/${namespace}`
      : request.path;
    const shape = listOptions === undefined ? '' : shapeOf(listOptions);
    const key = `${asker} ${verb} ${subject} ${shape}`;
    if (key.length > MAX_KEY_LENGTH) return this.newEstimate(request);

    const owner = tenant.parent?.name ?? asker;
    // A slice of the request target would keep the whole of it alive.
    return this.estimates.get(key)?.found ?? this.add(owner, Buffer.from(key).toString(), request);
  }

  private newEstimate(request: RequestInfo): CostEstimate {
    const [isMany, isWatch] = [isCollection(request), request.lifetime === 'watch'];
    const kind = isWatch ? 'watch' : isMany ? 'list' : request.verb === 'get' ? 'get' : 'other';
    return new CostEstimate(isMany, isWatch, this.corrections[kind]);
  }

  private add(owner: string, key: string, request: RequestInfo): CostEstimate {
    const [oldest] = this.keysByOwner.get(owner) ?? [];
    const isFull = (this.keysByOwner.get(owner)?.size ?? 0) >= MAX_CLASSES_PER_OWNER;
    if (isFull && oldest !== undefined) this.estimates.delete(oldest);
    const found = this.newEstimate(request);
    this.estimates.set(key, { owner, found });
    this.keysByOwner.set(owner, (this.keysByOwner.get(owner) ?? new Set<string>()).add(key));
    return found;
  }
}
