import type { ApiClient } from '../../src/kube-client/api-client.ts';
import type { ApiRequest } from '../../src/upstream/servers/server-client.ts';
import { UserError } from '../../src/util/errors.ts';

const TIMEOUT_MS = 60_000;
const CALLS_AT_ONCE = 16;

/** On every namespace and cluster-scoped object that the harness makes. */
export const RUN_LABEL = 'evenkeel-bench/run';

/** The harness's own calls, as the kubeconfig's user. Any response but success is an error. */
export class Admin {
  constructor(private readonly api: ApiClient) {}

  async call<Response = unknown>(
    method: ApiRequest['method'],
    path: string,
    body?: object,
  ): Promise<Response> {
    const fail = (reason: string): never => {
      throw new UserError(`${method} ${path} failed: ${reason}`);
    };
    const { status, text } = await this.api
      .request({ method, path, body, timeoutMs: TIMEOUT_MS })
      .catch((error: unknown) => fail(`${(error as Error).message}. Is the API server reachable?`));
    if (status >= 300) fail(`${status} ${messageOf(text)}`);
    return JSON.parse(text) as Response;
  }
}

function messageOf(text: string): string {
  try {
    return (JSON.parse(text) as { message?: string }).message ?? text;
  } catch {
    return text.slice(0, 200);
  }
}

/** Maps a few items at a time. It ends only when nothing is in flight, so clean-up misses nothing. */
export async function mapConcurrently<Item, Result>(
  items: readonly Item[],
  signal: AbortSignal | undefined,
  map: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  const errors: unknown[] = [];
  const entries = items.entries();
  async function work(): Promise<void> {
    for (const [at, item] of entries) {
      if (signal?.aborted || errors.length > 0) return;
      try {
        results[at] = await map(item);
      } catch (error) {
        errors.push(error);
      }
    }
  }
  await Promise.all(Array.from({ length: CALLS_AT_ONCE }, work));
  signal?.throwIfAborted();
  if (errors.length > 0) throw errors[0];
  return results;
}

export const FLOW_CONTROL = '/apis/flowcontrol.apiserver.k8s.io/v1';

export async function removeTenantLevels(admin: Admin, runId: string): Promise<void> {
  for (const resource of ['flowschemas', 'prioritylevelconfigurations']) {
    await admin.call('DELETE', `${FLOW_CONTROL}/${resource}?labelSelector=${RUN_LABEL}%3D${runId}`);
  }
}
