import { LRUCache } from 'lru-cache';
import type { ListOptions, RequestInfo } from '../kube/request-info.ts';
import type { Payer } from '../policy/tenant.ts';
import { isCollection, RequestClass } from './request-class.ts';

const MAX_CLASSES = 20_000;
/** Above any real tenant, flow, resource and namespace together. */
const MAX_KEY_LENGTH = 512;

/** Selectors count by their keys and operators, limits by their order of magnitude. */
function shapeOf(options: ListOptions): string {
  const selectors = `${options.labelSelector};${options.fieldSelector}`
    .slice(0, MAX_KEY_LENGTH)
    .replace(/=[^,;]*/g, '=');
  const source = options.resourceVersion === '' ? 'latest' : 'cache';
  const replay = options.sendsInitialEvents ? 'replay' : '';
  return `${Math.ceil(Math.log2(options.limit + 1))} ${source} ${replay} ${selectors}`;
}

/** The classes of request seen lately. One that has been forgotten is merely unknown again. */
export class ClassTable {
  private readonly classes = new LRUCache<string, RequestClass>({ max: MAX_CLASSES });

  classOf({ tenant, flow }: Payer, request: RequestInfo): RequestClass {
    const { verb, apiGroup, resource, subresource, namespace, listOptions } = request;
    // Strangers share `default`, so what one of them does must not colour another's requests.
    const owner = tenant.limitsPerFlow ? `${tenant.name} ${flow}` : tenant.name;
    const subject = request.isResourceRequest
      ? `${apiGroup}/${resource}/${subresource}/${namespace}`
      : request.path;
    const shape = listOptions === undefined ? '' : shapeOf(listOptions);
    const key = `${owner} ${verb} ${subject} ${shape}`;
    if (key.length > MAX_KEY_LENGTH) return new RequestClass(isCollection(request));

    let found = this.classes.get(key);
    if (found === undefined) {
      found = new RequestClass(isCollection(request));
      // A slice of the request target would keep the whole of it alive.
      this.classes.set(Buffer.from(key).toString(), found);
    }
    return found;
  }
}
