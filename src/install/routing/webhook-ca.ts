import type { V1MutatingWebhookConfiguration } from '@kubernetes/client-node';
import type { ApiClient } from '../../kube-client/api-client.ts';
import { callApi, type Plain } from '../../kube-client/objects.ts';
import { oneObject } from '../../kube-client/one-object.ts';
import { Reflector, type Stored } from '../../kube-client/reflector.ts';
import type { Log } from '../../telemetry/log.ts';
import { WEBHOOKS_PATH } from '../names.ts';
import type { Write } from '../writer.ts';

const END = '-----END CERTIFICATE-----\n';

type Configuration = Stored<Plain<V1MutatingWebhookConfiguration>>;

/** Keeps the `caBundle` by which the API server trusts the proxy's webhook. */
export class WebhookCa {
  private readonly path: string;
  private configuration: Configuration | undefined;

  constructor(
    private readonly api: ApiClient,
    private readonly name: string,
    log: Log,
  ) {
    this.path = `${WEBHOOKS_PATH}/${name}`;
    const seen = (latest: Configuration | undefined): void => void (this.configuration = latest);
    new Reflector(api, oneObject(`the webhook ${name}`, this.path, seen), log);
  }

  /** With `keepsLast`, the first of the earlier certificates stays, for replicas that have yet to get a renewed Secret. */
  writes(trusted: string, keepsLast: boolean): Write[] {
    const [webhook] = this.configuration?.webhooks ?? [];
    const earlier = Buffer.from(webhook?.clientConfig.caBundle ?? '', 'base64').toString();
    if (!webhook || (keepsLast ? earlier.startsWith(trusted) : earlier === trusted)) return [];
    const bundle =
      trusted + (keepsLast && earlier.includes(END) ? earlier.split(END, 1).join() + END : '');
    const value = Buffer.from(bundle).toString('base64');
    const body = [{ op: 'add', path: '/webhooks/0/clientConfig/caBundle', value }];
    const call = { path: this.path, body, contentType: 'application/json-patch+json' };
    const run = (): Promise<unknown> => callApi(this.api, { method: 'PATCH', ...call });
    return [{ object: `the webhook ${this.name}`, run }];
  }
}
