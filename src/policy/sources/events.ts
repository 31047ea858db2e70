import type { ApiClient } from '../../kube-client/api-client.ts';
import { postEvent } from '../../kube-client/events.ts';
import type { Log } from '../../telemetry/log.ts';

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
      this.post(uid, 'Warning', 'PolicyRejected', message);
    } else if (uid !== undefined && this.wasRejected) {
      this.post(uid, 'Normal', 'PolicyApplied', `${this.subject} is in force.`);
    }
    this.wasRejected = isRejected;
  }

  private post(uid: string, type: string, reason: string, message: string): void {
    const { namespace, name } = this.configMap;
    const involvedObject = { apiVersion: 'v1', kind: 'ConfigMap', namespace, name, uid };
    void postEvent(this.api, { involvedObject, type, reason, message }, this.log);
  }
}
