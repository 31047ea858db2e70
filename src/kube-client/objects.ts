// Reads and writes single objects and lists, for callers that treat any refusal as an error.
import type { V1OwnerReference, V1Status } from '@kubernetes/client-node';
import type { ApiCall } from '../upstream/servers/server-client.ts';
import { parseJson } from '../util/json.ts';
import type { ApiClient } from './api-client.ts';
import { StatusError } from './reflector-backoff.ts';
import type { Page, Stored } from './reflector.ts';

const TIMEOUT_MS = 15_000;
const PAGE_SIZE = 500;

export type Api = Pick<ApiClient, 'request'>;

/** One of client-node's model classes, as it is in JSON. */
export type Plain<T> = T extends Date
  ? string
  : T extends object
    ? { [Key in keyof T]: Plain<T[Key]> }
    : T;

export async function callApi<T>(api: Api, call: ApiCall): Promise<Stored<Plain<T>>> {
  const { status, text } = await api.request({ ...call, timeoutMs: TIMEOUT_MS });
  if (status < 300) return JSON.parse(text) as Stored<Plain<T>>;
  throw new StatusError(status, (parseJson(text) as V1Status | undefined)?.message?.slice(0, 500));
}

/** For `catch`: gives undefined if the server answered with one of these codes. */
export function allowing(...codes: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof StatusError && codes.includes(error.code)) return undefined;
    throw error;
  };
}

/** Undefined if there is none. */
export function getObject<T>(api: Api, path: string): Promise<Stored<Plain<T>> | undefined> {
  return callApi<T>(api, { method: 'GET', path }).catch(allowing(404));
}

export async function* listObjects<T>(
  api: Api,
  path: string,
  selectors: { labelSelector?: string; fieldSelector?: string } = {},
): AsyncGenerator<Stored<Plain<T>>> {
  let next = '';
  do {
    const query = new URLSearchParams({ ...selectors, limit: String(PAGE_SIZE), continue: next });
    const page = await callApi(api, { method: 'GET', path: `${path}?${query.toString()}` });
    const { items, metadata } = page as unknown as Page<Stored<Plain<T>>>;
    yield* items ?? [];
    next = metadata.continue ?? '';
  } while (next !== '');
}

export async function listAll<T>(
  ...args: Parameters<typeof listObjects>
): Promise<Stored<Plain<T>>[]> {
  const objects = [];
  for await (const object of listObjects<T>(...args)) objects.push(object);
  return objects;
}

export function mergePatch(api: Api, path: string, body: object): Promise<Stored> {
  return callApi(api, { method: 'PATCH', path, body, contentType: 'application/merge-patch+json' });
}

/** RBAC can narrow the right to create by name only for an apply. */
export function applyObject(
  api: Api,
  path: string,
  body: object,
  query = 'fieldManager=evenkeel&force=true',
): Promise<Stored> {
  const contentType = 'application/apply-patch+yaml';
  return callApi(api, { method: 'PATCH', path: `${path}?${query}`, body, contentType });
}

/** What has this owner goes with it, though no replica is left to delete it. Empty if the role cannot be read. */
export async function ownedByClusterRole(
  api: Api,
  name: string,
): Promise<Plain<V1OwnerReference>[]> {
  const apiVersion = 'rbac.authorization.k8s.io/v1';
  const role = await getObject(api, `/apis/${apiVersion}/clusterroles/${name}`).catch(
    allowing(403),
  );
  return role ? [{ apiVersion, kind: 'ClusterRole', name, uid: role.metadata.uid }] : [];
}
