import type { Labels } from '../kube/label-selector.ts';
import type { Log } from '../telemetry/log.ts';
import { inSlices } from '../util/in-slices.ts';
import type { ApiClient } from './api-client.ts';
import { Reflector, type Collection, type Informer, type Stored } from './reflector.ts';

export interface NamespaceListener {
  namespaceNames(): Iterable<string>;
  setNamespace(name: string, labels: Labels): void;
  deleteNamespace(name: string): void;
}

/** Follows the names and labels of the cluster's namespaces. It is ready after the first list. */
export function followNamespaces(api: ApiClient, listener: NamespaceListener, log: Log): Informer {
  const collection: Collection<Stored> = {
    description: 'namespaces',
    path: '/api/v1/namespaces',
    metadataOnly: true,
    listed: (namespaces) => inSlices(replaceAll(namespaces, listener)),
    changed: ({ metadata }) => listener.setNamespace(metadata.name, metadata.labels ?? {}),
    deleted: ({ metadata }) => listener.deleteNamespace(metadata.name),
  };
  return new Reflector(api, collection, log);
}

function* replaceAll(namespaces: readonly Stored[], listener: NamespaceListener): Generator<void> {
  const gone = new Set(listener.namespaceNames());
  for (const { metadata } of namespaces) {
    gone.delete(metadata.name);
    listener.setNamespace(metadata.name, metadata.labels ?? {});
    yield;
  }
  for (const name of gone) {
    listener.deleteNamespace(name);
    yield;
  }
}
