import { dirname, join } from 'node:path';
import type { ApiClient } from '../kube-client/api-client.ts';
import { oneObject } from '../kube-client/one-object.ts';
import { Reflector } from '../kube-client/reflector.ts';
import type { Log } from '../telemetry/log.ts';
import { readText } from '../util/files.ts';
import { parseCertificates } from '../util/pem.ts';
import { CaConfigMaps } from './certificate/ca-configmaps.ts';
import { CertificateSecret } from './certificate/secret.ts';
import { CA_KEY, caConfigMapOf, pathOf, type InstallName } from './names.ts';
import { routeAnnotationWrites, routeTo, type Route } from './routing/route.ts';
import { WebhookCa } from './routing/webhook-ca.ts';
import { hostsOfService, type Service } from './service.ts';
import { Writer, type Write } from './writer.ts';

export interface InstallFlags {
  readonly service?: InstallName;
  readonly tlsSecretName?: string;
  readonly tlsSan?: readonly string[];
  readonly routePods?: 'policy' | 'webhook';
  readonly podCaConfigmap?: string;
  readonly injectCaBundle?: boolean;
  readonly tlsCertFile?: string;
}

export interface InstallParts {
  readonly api: ApiClient;
  readonly log: Log;
  /** In PEM. Routed pods trust it too, as they may also call the API server by its own name. */
  readonly clusterAuthority: () => string;
}

/** What is known only once the proxy serves. */
export interface Serving {
  cert(): string;
  /** One replica of the group keeps the objects, so that replicas that differ for a moment do not take turns. */
  isWriter(): boolean;
}

/** Keeps the objects current that an install needs and Helm cannot make. The request path does not know it. */
export class Install {
  readonly secret: CertificateSecret | undefined;
  readonly writer: Writer;
  private serving: Serving | undefined;
  private service: Service | undefined;
  private caConfigMaps: CaConfigMaps | undefined;
  private webhookCa: WebhookCa | undefined;

  constructor(
    private readonly name: InstallName,
    private readonly flags: InstallFlags,
    private readonly parts: InstallParts,
  ) {
    const { api, log } = parts;
    const { tlsSecretName } = flags;
    this.secret =
      tlsSecretName === undefined
        ? undefined
        : new CertificateSecret(api, name.namespace, tlsSecretName, log);
    this.writer = new Writer(log);
    const path = pathOf(name.namespace, 'services', name.name);
    const seen = (service: Service | undefined): void => void (this.service = service);
    const { ready } = new Reflector(api, oneObject(`the Service ${name.name}`, path, seen), log);
    void ready.then(() =>
      this.writer.run(() => [...(this.secret?.writes(this.hosts) ?? []), ...this.sharedWrites()]),
    );
  }

  startServing(serving: Serving): void {
    this.serving = serving;
  }

  /** The names that clients are told to use. */
  get hosts(): string[] {
    return [...hostsOfService(this.name, this.service), ...(this.flags.tlsSan ?? [])];
  }

  get route(): Route | undefined {
    const { name, service, serving } = this;
    const published = this.secret?.authorities && caConfigMapOf(name);
    const caConfigMap = this.flags.podCaConfigmap ?? published;
    return service && serving && routeTo(name, service, serving.cert(), caConfigMap);
  }

  /** cert-manager puts it beside the certificate. */
  private givenAuthority(): string {
    try {
      const path = join(dirname(this.flags.tlsCertFile ?? '/'), CA_KEY);
      return parseCertificates(readText(path, 'the CA'), path).join('');
    } catch {
      return '';
    }
  }

  private sharedWrites(): Write[] {
    const { name, flags, service, serving } = this;
    if (!serving?.isWriter()) return [];
    const { api, log, clusterAuthority } = this.parts;
    const authorities = this.secret?.authorities;
    const route = flags.routePods === 'policy' && this.route;
    const writes = service && route ? routeAnnotationWrites(api, service, route) : [];
    if (flags.injectCaBundle) {
      this.webhookCa ??= new WebhookCa(api, `${name.name}-route-pods`, log);
      // A given certificate's CA may be unknown. The API server then trusts the certificate itself.
      const trusted = authorities ?? serving.cert() + this.givenAuthority() + clusterAuthority();
      writes.push(...this.webhookCa.writes(trusted, !authorities));
    }
    if (!authorities) return writes;
    const isForPods = flags.routePods !== undefined && flags.podCaConfigmap === undefined;
    this.caConfigMaps ??= new CaConfigMaps(api, name, isForPods, log);
    return writes.concat(this.caConfigMaps.writes(authorities + clusterAuthority()));
  }
}
