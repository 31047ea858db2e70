import { randomUUID } from 'node:crypto';
import type { V1Secret } from '@kubernetes/client-node';
import type { ApiClient } from '../../kube-client/api-client.ts';
import { allowing, applyObject, mergePatch, type Plain } from '../../kube-client/objects.ts';
import { oneObject } from '../../kube-client/one-object.ts';
import { Reflector, type Stored } from '../../kube-client/reflector.ts';
import type { Log } from '../../telemetry/log.ts';
import { parseKeyPair, type KeyPair } from '../../util/pem.ts';
import { CA_KEY, MANAGED_BY, pathOf } from '../names.ts';
import type { Write } from '../writer.ts';
import { renew, type SecretData } from './renewal.ts';

export type Secret = Stored<Plain<V1Secret>>;

/**
 * The Secret that all replicas serve. Any of them may make or renew it: the API server lets one
 * write win, and all serve only what they read back. A Secret without our label is never written.
 */
export class CertificateSecret {
  readonly path: string;
  private secret: Secret | undefined;
  /** Outlives a deletion, as clients still trust its CA. */
  private lastSeen: Secret | undefined;
  private isListed = false;

  constructor(
    private readonly api: ApiClient,
    namespace: string,
    private readonly name: string,
    log: Log,
  ) {
    this.path = pathOf(namespace, 'secrets', name);
    const seen = (secret: Secret | undefined): void => {
      this.isListed = true;
      this.secret = secret;
      this.lastSeen = secret ?? this.lastSeen;
    };
    new Reflector(api, oneObject(`the Secret ${namespace}/${name}`, this.path, seen), log);
  }

  /** Changes whenever the pair may have. Undefined until there is one. */
  get version(): string | undefined {
    return this.lastSeen?.metadata.resourceVersion;
  }

  /** What clients must trust, if the replicas issue the certificate. */
  get authorities(): string | undefined {
    return this.isOurs ? dataOf(this.lastSeen)[CA_KEY] : undefined;
  }

  readPair(): KeyPair {
    const { 'tls.crt': cert = '', 'tls.key': key = '' } = dataOf(this.lastSeen);
    const within = `the Secret ${this.name}`;
    return parseKeyPair({ cert, key }, `tls.crt of ${within}`, `tls.key of ${within}`);
  }

  writes(hosts: readonly string[]): Write[] {
    if (!this.isListed || !this.isOurs) return [];
    return [{ object: `the Secret ${this.name}`, run: () => this.keepCurrent(hosts) }];
  }

  private get isOurs(): boolean {
    const labels: Readonly<Record<string, string>> | undefined = this.lastSeen
      ? this.lastSeen.metadata.labels
      : MANAGED_BY;
    return Object.entries(MANAGED_BY).every(([key, value]) => labels?.[key] === value);
  }

  private async keepCurrent(hosts: readonly string[]): Promise<void> {
    const { api, path, name, secret } = this;
    const kept = dataOf(this.lastSeen);
    const renewed = await renew(kept, hosts);
    if (secret && !renewed) return;
    const data = mapValues(renewed ?? kept, (text) => Buffer.from(text).toString('base64'));
    const made = { apiVersion: 'v1', kind: 'Secret', type: 'kubernetes.io/tls', data };
    const write = secret
      ? mergePatch(api, path, {
          metadata: { resourceVersion: secret.metadata.resourceVersion },
          data,
        })
      : // Under a manager of its own, an apply conflicts with whoever has just made the Secret.
        applyObject(
          api,
          path,
          { ...made, metadata: { name, labels: MANAGED_BY } },
          `fieldManager=evenkeel-${randomUUID()}`,
        );
    await write.catch(allowing(409));
  }
}

export function dataOf(secret: Secret | undefined): SecretData {
  return mapValues(secret?.data ?? {}, (base64) => Buffer.from(base64, 'base64').toString());
}

function mapValues(data: Record<string, string>, map: (value: string) => string): SecretData {
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, map(value)]));
}
