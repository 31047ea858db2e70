import { randomUUID } from 'node:crypto';
import type { RequestKind } from '../scenario/scenario.ts';
import { paddingFor } from './padding.ts';
import type { Objects } from './plan.ts';

export interface Call {
  readonly method: 'GET' | 'PUT' | 'POST';
  readonly path: string;
  readonly body?: string;
}

export type ObjectRole = 'read' | 'write' | 'webhook-write';

interface ConfigMap {
  readonly apiVersion: 'v1';
  readonly kind: 'ConfigMap';
  readonly metadata: { readonly name: string; readonly labels?: Record<string, string> };
  readonly data: { readonly text: string };
}

/** Enough that writes in flight seldom meet on one object. */
export const WRITTEN_OBJECTS = 256;
export const WEBHOOK_LABEL = 'evenkeel-bench/webhook';
/** On each object that `create` makes. Its value is the same only where one request made two. */
export const CREATE_LABEL = 'evenkeel-bench/create';

export function configMapsPath(namespace: string): string {
  return `/api/v1/namespaces/${namespace}/configmaps`;
}

/** The name of each object is its role and a number. */
export function configMap(role: ObjectRole, index: number, text: string): ConfigMap {
  const labels = role === 'webhook-write' ? { [WEBHOOK_LABEL]: 'true' } : undefined;
  const metadata = { name: `${role}-${index}`, labels };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { text } };
}

/** Gives a function that makes the next request of a kind. */
export function callMaker(objects: Objects): (kind: RequestKind) => Call {
  const reads = configMapsPath(objects.readNamespace);
  const padding = paddingFor(objects.bytes);
  const get = (path: string): Call => ({ method: 'GET', path });
  const fixed = {
    get: get(`${reads}/read-0`),
    list: get(reads),
    'cached-list': get(`${reads}?resourceVersion=0`),
    informer: get(`${reads}?limit=500&resourceVersion=0`),
    'watch-replay': get(`${reads}?watch=1&resourceVersion=0`),
    'open-watch': get(
      `${reads}?watch=1&resourceVersion=0&timeoutSeconds=86400&fieldSelector=metadata.name%3Dread-0`,
    ),
  };
  let writes = 0;
  return (kind) => {
    if (kind === 'create') {
      const metadata = { generateName: 'created-', labels: { [CREATE_LABEL]: randomUUID() } };
      const body = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
      return { method: 'POST', path: configMapsPath(objects.writeNamespace), body };
    }
    if (kind !== 'write' && kind !== 'webhook-write') return fixed[kind];
    // The server skips an update that changes nothing.
    const change = randomUUID();
    const object = configMap(
      kind,
      writes++ % WRITTEN_OBJECTS,
      change + padding.slice(change.length),
    );
    const path = `${configMapsPath(objects.writeNamespace)}/${object.metadata.name}`;
    return { method: 'PUT', path, body: JSON.stringify(object) };
  };
}
