import { hostname } from 'node:os';
import { OperatorError } from '../kube/operator-error.ts';
import { quote } from '../policy/fault.ts';
import { POLICY_KEY } from '../policy/read-policy.ts';
import type { Log } from '../telemetry/log.ts';
import type { ApiClient } from './api-client.ts';
import { ListWatch, type Follower, type KubeObject } from './list-watch.ts';
import { PolicyUpdates, type PolicyContent, type PolicyListener } from './policy-updates.ts';

interface ConfigMap extends KubeObject {
  readonly data?: Readonly<Record<string, string>>;
  readonly binaryData?: Readonly<Record<string, string>>;
}

interface EventReport {
  readonly type: 'Normal' | 'Warning';
  readonly reason: 'PolicyApplied' | 'PolicyRejected';
  readonly message: string;
}

const NAMESPACE_AND_NAME = /^([a-z0-9-]{1,63})\/([a-z0-9][a-z0-9.-]{0,252})$/;
const MAX_EVENT_MESSAGE_LENGTH = 1024;
const EVENT_TIMEOUT_MS = 10_000;

/**
 * Applies the policy in the ConfigMap `NAMESPACE/NAME`, and again whenever it changes. A bad policy,
 * and the good one that follows it, each leave an Event where the ConfigMap's editor will look.
 */
export function followPolicyConfigMap(
  api: ApiClient,
  namespaceAndName: string,
  listener: PolicyListener,
  log: Log,
): Follower {
  const [, namespace, name] = NAMESPACE_AND_NAME.exec(namespaceAndName) ?? [];
  if (namespace === undefined || name === undefined) {
    throw new OperatorError(
      `--policy-configmap takes NAMESPACE/NAME, such as evenkeel/policy, not ${quote(namespaceAndName)}`,
    );
  }

  const updates = new PolicyUpdates(`${namespaceAndName}/${POLICY_KEY}`, listener, log);
  let uid: string | undefined;
  let wasRejected = false;
  const offer = async (configMap: ConfigMap | undefined): Promise<void> => {
    uid = configMap?.metadata.uid ?? uid;
    const faults = await updates.offer(contentOf(configMap));
    if (faults === undefined) return;
    // A ConfigMap that has never existed has nowhere to show an Event.
    if (uid !== undefined && (faults.length > 0 || wasRejected)) {
      void postEvent(api, { namespace, name, uid }, reportOf(faults), log);
    }
    wasRejected = faults.length > 0;
  };

  const watch = new ListWatch<ConfigMap>(
    api,
    {
      description: `the ConfigMap ${namespaceAndName}`,
      path: `/api/v1/namespaces/${namespace}/configmaps`,
      fieldSelector: `metadata.name=${name}`,
      listed: ([configMap]) => void offer(configMap),
      changed: (configMap) => void offer(configMap),
      deleted: () => void offer(undefined),
    },
    log,
  );
  return {
    ready: updates.ready,
    get lastHeardMs() {
      return watch.lastHeardMs;
    },
    stop: () => watch.stop(),
  };
}

function contentOf(configMap: ConfigMap | undefined): PolicyContent {
  if (configMap === undefined) return { problem: 'the ConfigMap does not exist; create it' };
  const text = configMap.data?.[POLICY_KEY];
  if (text !== undefined) return Buffer.from(text);
  // Where `kubectl create configmap --from-file` puts a file that is not UTF-8.
  const base64 = configMap.binaryData?.[POLICY_KEY];
  if (base64 !== undefined) return Buffer.from(base64, 'base64');
  return { problem: `the ConfigMap has no key "${POLICY_KEY}"; put the policy under that key` };
}

function reportOf(faults: readonly string[]): EventReport {
  if (faults.length === 0)
    return { type: 'Normal', reason: 'PolicyApplied', message: 'The policy is in force.' };
  const message = `The policy was not applied. ${faults.join(' | ')}`.slice(
    0,
    MAX_EVENT_MESSAGE_LENGTH,
  );
  return { type: 'Warning', reason: 'PolicyRejected', message };
}

async function postEvent(
  api: ApiClient,
  configMap: { namespace: string; name: string; uid: string },
  report: EventReport,
  log: Log,
): Promise<void> {
  const now = new Date().toISOString();
  try {
    const { status } = await api.request({
      method: 'POST',
      path: `/api/v1/namespaces/${configMap.namespace}/events`,
      body: {
        apiVersion: 'v1',
        kind: 'Event',
        metadata: { generateName: 'evenkeel-' },
        involvedObject: { apiVersion: 'v1', kind: 'ConfigMap', ...configMap },
        source: { component: 'evenkeel', host: hostname() },
        firstTimestamp: now,
        lastTimestamp: now,
        count: 1,
        ...report,
      },
      timeoutMs: EVENT_TIMEOUT_MS,
    });
    if (status >= 300) throw new Error(`the API server answered ${status}`);
  } catch (error) {
    log.warn(
      { cause: (error as Error).message },
      `cannot record an Event; check that the proxy's user may create events in ${configMap.namespace}`,
    );
  }
}
