import { hostname } from 'node:os';
import type { Log } from '../telemetry/log.ts';
import { messageOf } from '../util/errors.ts';
import type { ApiClient } from './api-client.ts';

const MAX_MESSAGE_LENGTH = 1024;
const TIMEOUT_MS = 10_000;

export interface KubeEvent {
  readonly involvedObject: Readonly<Record<'apiVersion' | 'kind' | 'name', string>> & {
    readonly namespace?: string;
    readonly uid: string | undefined;
  };
  readonly type: string;
  readonly reason: string;
  readonly message: string;
}

/** Never rejects. Kubernetes keeps the Events of a cluster-wide object in `default`. */
export async function postEvent(
  api: Pick<ApiClient, 'request'>,
  event: KubeEvent,
  log: Log,
): Promise<void> {
  const { namespace = 'default' } = event.involvedObject;
  const now = new Date().toISOString();
  try {
    const { status } = await api.request({
      method: 'POST',
      path: `/api/v1/namespaces/${namespace}/events`,
      body: {
        apiVersion: 'v1',
        kind: 'Event',
        metadata: { generateName: 'evenkeel-' },
        source: { component: 'evenkeel', host: hostname() },
        firstTimestamp: now,
        lastTimestamp: now,
        count: 1,
        ...event,
        message: event.message.slice(0, MAX_MESSAGE_LENGTH),
      },
      timeoutMs: TIMEOUT_MS,
    });
    if (status >= 300) throw new Error(`the API server answered ${status}`);
  } catch (error) {
    log.warn(
      { cause: messageOf(error) },
      `cannot record an Event; check that the proxy's user may create events in ${namespace}`,
    );
  }
}
