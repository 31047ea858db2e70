import { parseRequest } from '../../../src/kube/request/parse-request.ts';
import type { RequestInfo } from '../../../src/kube/request/request-info.ts';
import type { RequestKind, Scenario } from '../../scenario/scenario.ts';
import type { RequestCost } from './model-server.ts';

export interface ModelRequest extends Omit<RequestCost, 'hook'> {
  readonly info: RequestInfo;
  readonly responseBytes: number;
  /** How long a webhook holds it, before the webhook makes its `callback` as the same caller. */
  readonly webhookMs: number;
  readonly callback?: ModelRequest;
  readonly staysOpen: boolean;
}

/** Roughly what kube-apiserver 1.34 and a client spend on the two cores that the figures come from. */
const SMALL_CPU_MS = 0.8;
const CPU_MS_PER_MEGABYTE = { list: 28, 'cached-list': 18, 'watch-replay': 35 };

export function modelRequest(
  kind: RequestKind,
  namespace: string,
  { objects, webhookDelayMs }: Pick<Scenario, 'objects' | 'webhookDelayMs'>,
): ModelRequest {
  const small = (method: string, target: string): ModelRequest => {
    const info = parseRequest(method, `/api/v1/namespaces/${namespace}/${target}`);
    if ('code' in info) throw new Error(info.message);
    return {
      info,
      cpuMs: SMALL_CPU_MS,
      etcdMs: 0.2,
      isWrite: false,
      responseBytes: objects.bytes,
      webhookMs: 0,
      staysOpen: false,
    };
  };
  const write = { cpuMs: 2.5 * SMALL_CPU_MS, etcdMs: 2, isWrite: true };
  const collection = (costKind: keyof typeof CPU_MS_PER_MEGABYTE, query: string): ModelRequest => {
    const responseBytes = objects.count * objects.bytes;
    const cpuMs = SMALL_CPU_MS + (CPU_MS_PER_MEGABYTE[costKind] * responseBytes) / 1e6;
    const etcdMs = costKind === 'list' ? 1 : 0;
    return { ...small('GET', `configmaps${query}`), responseBytes, cpuMs, etcdMs };
  };
  switch (kind) {
    case 'get':
      return small('GET', 'configmaps/one');
    case 'create':
      return { ...small('POST', 'configmaps'), ...write };
    case 'write':
      return { ...small('PUT', 'configmaps/one'), ...write };
    case 'webhook-write':
      return {
        ...small('PUT', 'secrets/one'),
        ...write,
        webhookMs: webhookDelayMs,
        callback: small('GET', 'configmaps/one'),
      };
    case 'list':
      return collection(kind, '');
    case 'cached-list':
      return collection(kind, '?resourceVersion=0');
    case 'watch-replay':
      return collection(kind, '?watch=1');
    case 'open-watch':
    case 'informer':
      return {
        ...small('GET', 'configmaps?watch=1&resourceVersion=1'),
        responseBytes: 0,
        staysOpen: true,
      };
  }
}
