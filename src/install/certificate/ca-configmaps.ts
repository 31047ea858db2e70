import type { ApiClient } from '../../kube-client/api-client.ts';
import { applyObject, ownedByClusterRole } from '../../kube-client/objects.ts';
import { Reflector, type Collection, type Stored } from '../../kube-client/reflector.ts';
import type { Log } from '../../telemetry/log.ts';
import {
  CA_KEY,
  caConfigMapOf,
  isNeverRouted,
  MANAGED_BY,
  pathOf,
  ROUTED_SELECTOR,
  type InstallName,
} from '../names.ts';
import type { Write } from '../writer.ts';

/** Keeps the CA bundle in a ConfigMap of the proxy's namespace, for people, and of each routed one, for pods. */
export class CaConfigMaps {
  private readonly name: string;
  /** These three are by namespace. Tenants can fill their copy with anything, so only its version is kept. */
  private readonly routed = new Map<string, string>();
  private readonly versions = new Map<string, string>();
  private readonly written = new Map<string, { version: string; bundle: string }>();

  constructor(
    private readonly api: ApiClient,
    private readonly install: InstallName,
    isForPods: boolean,
    private readonly log: Log,
  ) {
    this.name = caConfigMapOf(install);
    this.follow(this.versions, ({ metadata }) => metadata.namespace, {
      description: `the ConfigMaps named ${this.name}`,
      path: isForPods ? '/api/v1/configmaps' : pathOf(install.namespace, 'configmaps'),
      fieldSelector: `metadata.name=${this.name}`,
    });
    if (!isForPods) return;
    this.follow(this.routed, ({ metadata }) => metadata.name, {
      description: 'the routed namespaces',
      path: '/api/v1/namespaces',
      labelSelector: ROUTED_SELECTOR,
      fieldSelector: 'status.phase=Active',
    });
  }

  /** Those that are missing come first, as pods wait for them. */
  writes(bundle: string): Write[] {
    const { install, versions, written } = this;
    for (const namespace of written.keys()) if (!versions.has(namespace)) written.delete(namespace);
    const routed = [...this.routed.keys()].filter((name) => !isNeverRouted(name, install));
    return [install.namespace, ...routed]
      .filter((namespace) => {
        const last = written.get(namespace);
        return last?.bundle !== bundle || last.version !== versions.get(namespace);
      })
      .sort((a, b) => Number(versions.has(a)) - Number(versions.has(b)))
      .map((namespace) => ({
        object: `the ConfigMap ${namespace}/${this.name}`,
        isTenants: namespace !== install.namespace,
        run: () => this.write(namespace, bundle),
      }));
  }

  private async write(namespace: string, bundle: string): Promise<void> {
    const { api, name } = this;
    const ownerReferences = await ownedByClusterRole(api, this.install.name);
    const { metadata } = await applyObject(api, pathOf(namespace, 'configmaps', name), {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name, labels: MANAGED_BY, ownerReferences },
      data: { [CA_KEY]: bundle },
    });
    this.written.set(namespace, { version: metadata.resourceVersion, bundle });
  }

  private follow(
    versions: Map<string, string>,
    keyOf: (object: Stored) => string | undefined,
    source: Omit<Collection<Stored>, 'listed' | 'changed' | 'deleted'>,
  ): void {
    const changed = (object: Stored): void =>
      void versions.set(keyOf(object) ?? '', object.metadata.resourceVersion);
    const listed = (objects: readonly Stored[]): void => {
      versions.clear();
      objects.forEach(changed);
    };
    const deleted = (object: Stored): void => void versions.delete(keyOf(object) ?? '');
    new Reflector(this.api, { ...source, metadataOnly: true, listed, changed, deleted }, this.log);
  }
}
