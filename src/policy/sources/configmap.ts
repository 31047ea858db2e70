import type { V1ConfigMap } from '@kubernetes/client-node';
import type { ApiClient } from '../../kube-client/api-client.ts';
import type { Plain } from '../../kube-client/objects.ts';
import { oneObject } from '../../kube-client/one-object.ts';
import {
  Reflector,
  type Collection,
  type Informer,
  type Stored,
} from '../../kube-client/reflector.ts';
import type { Log } from '../../telemetry/log.ts';
import { UserError } from '../../util/errors.ts';
import { quote } from '../../util/printable.ts';
import { CONFIG_MAP_REFERENCE } from '../policy.ts';
import { POLICY_KEY } from '../read-policy.ts';
import { PolicyEvents, type ConfigMapName } from './events.ts';
import { PolicyUpdates, type PolicyContent, type PolicyListener } from './updates.ts';

export type ConfigMap = Stored<Plain<V1ConfigMap>>;

/** Applies the policy in the ConfigMap `NAMESPACE/NAME`, and again whenever it changes. */
export function followPolicyConfigMap(
  api: ApiClient,
  namespaceAndName: string,
  listener: PolicyListener,
  log: Log,
): Informer & { readonly uid: string | undefined } {
  if (!CONFIG_MAP_REFERENCE.test(namespaceAndName)) {
    throw new UserError(
      `--policy-configmap takes NAMESPACE/NAME, such as evenkeel/policy, not ${quote(namespaceAndName)}`,
    );
  }

  const name = configMapNameOf(namespaceAndName);
  const updates = new PolicyUpdates(`${namespaceAndName}/${POLICY_KEY}`, listener, log);
  const events = new PolicyEvents(api, name, 'The policy', log);
  let uid: string | undefined;
  const offer = async (configMap: ConfigMap | undefined): Promise<void> => {
    uid = configMap?.metadata.uid ?? uid;
    const faults = await updates.offer(
      configMap
        ? contentOf(configMap, POLICY_KEY)
        : { problem: 'the ConfigMap does not exist; create it' },
    );
    if (faults !== undefined) events.report(uid, faults);
  };

  const watch = new Reflector(
    api,
    oneConfigMap(name, (configMap) => void offer(configMap)),
    log,
  );
  return {
    ready: updates.ready,
    get uid() {
      return uid;
    },
    get lastHeardMs() {
      return watch.lastHeardMs;
    },
    stop: () => watch.stop(),
  };
}

export function configMapNameOf(namespaceAndName: string): ConfigMapName {
  const [namespace = '', name = ''] = namespaceAndName.split('/');
  return { namespace, name };
}

/** `seen` gets undefined if there is no such ConfigMap. */
export function oneConfigMap(
  { namespace, name }: ConfigMapName,
  seen: (configMap: ConfigMap | undefined) => void,
): Collection<ConfigMap> {
  const path = `/api/v1/namespaces/${namespace}/configmaps/${name}`;
  return oneObject(`the ConfigMap ${namespace}/${name}`, path, seen);
}

export function contentOf({ data = {}, binaryData = {} }: ConfigMap, key: string): PolicyContent {
  if (Object.hasOwn(data, key)) return Buffer.from(data[key] ?? '');
  // Where `kubectl create configmap --from-file` puts a file that is not UTF-8.
  if (Object.hasOwn(binaryData, key)) return Buffer.from(binaryData[key] ?? '', 'base64');
  return { problem: `the ConfigMap has no key "${key}"; put the policy under that key` };
}
