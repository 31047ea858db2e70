import type { ApiClient } from '../kube-client/api-client.ts';
import { postEvent, type KubeEvent } from '../kube-client/events.ts';
import type { Log } from '../telemetry/log.ts';
import type { History } from '../usage/history/history.ts';

export interface Happening extends Pick<KubeEvent, 'type' | 'reason' | 'message'> {
  readonly tenant?: string | undefined;
}

/** Tells of brakes and policies in the history's timeline, and as Events. */
export class Journal {
  /** Where people will look: at the policy's ConfigMap if there is one. */
  subject: () => KubeEvent['involvedObject'];

  constructor(
    private readonly api: Pick<ApiClient, 'request'>,
    private readonly history: History,
    private readonly log: Log,
    namespace = 'default',
  ) {
    this.subject = () => ({
      apiVersion: 'v1',
      kind: 'Namespace',
      namespace,
      name: namespace,
      uid: undefined,
    });
  }

  tell({ tenant, ...event }: Happening, isPosted = true): void {
    this.history.note({ ...event, tenant });
    if (isPosted) void postEvent(this.api, { ...event, involvedObject: this.subject() }, this.log);
  }
}
