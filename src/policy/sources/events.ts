import { hostname } from 'node:os';
import type { ApiClient } from '../../kube-client/api-client.ts';
import type { Log } from '../../telemetry/log.ts';

const MAX_MESSAGE_LENGTH = 1024;
const TIMEOUT_MS = 10_000;

export interface ConfigMapName {
  readonly namespace: string;
  readonly name: string;
}

/** Leaves an Event where a ConfigMap's editor will look: for a bad version, and for the next good one. */
export class PolicyEvents {
  private wasRejected = false;

  /** `subject` starts each message, such as "The policy". */
  constructor(
    private readonly api: Pick<ApiClient, 'request'>,
    private readonly configMap: ConfigMapName,
    private readonly subject: string,
    private readonly log: Log,
  ) {}

  /** A ConfigMap that has never existed has no `uid`, and nowhere to show an Event. */
  report(uid: string | undefined, faults: readonly string[]): void {
    const isRejected = faults.length > 0;
    if (uid !== undefined && isRejected) {
      const message = `${this.subject} was not applied. ${faults.join(' | ')}`;
      void this.post(uid, 'Warning', 'PolicyRejected', message.slice(0, MAX_MESSAGE_LENGTH));
    } else if (uid !== undefined && this.wasRejected) {
      void this.post(uid, 'Normal', 'PolicyApplied', `${this.subject} is in force.`);
    }
    this.wasRejected = isRejected;
  }

  private async post(uid: string, type: string, reason: string, message: string): Promise<void> {
    const { namespace, name } = this.configMap;
    const now = new Date().toISOString();
    try {
      const { status } = await this.api.request({
        method: 'POST',
        path: `/api/v1/namespaces/${namespace}/events`,
        body: {
          apiVersion: 'v1',
          kind: 'Event',
          metadata: { generateName: 'evenkeel-' },
          involvedObject: { apiVersion: 'v1', kind: 'ConfigMap', namespace, name, uid },
          source: { component: 'evenkeel', host: hostname() },
          firstTimestamp: now,
          lastTimestamp: now,
          count: 1,
          type,
          reason,
          message,
        },
        timeoutMs: TIMEOUT_MS,
      });
      if (status >= 300) throw new Error(`the API server answered ${status}`);
    } catch (error) {
      this.log.warn(
        { cause: (error as Error).message },
        `cannot record an Event; check that the proxy's user may create events in ${namespace}`,
      );
    }
  }
}
