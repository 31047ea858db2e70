import type {
  V1APIService,
  V1EndpointSlice,
  V1MutatingWebhookConfiguration,
} from '@kubernetes/client-node';
import { setTimeout as sleep } from 'node:timers/promises';
import { listAll, type Api } from '../kube-client/objects.ts';
import { POD_NAME, type UserInfo } from '../kube/user-info.ts';
import type { Log } from '../telemetry/log.ts';
import { homeNamespaceOf } from '../tenancy/index/subject-index.ts';
import { messageOf } from '../util/errors.ts';

const POLL_MS = 10_000;
const RETRY_MS = 2000;
const MAX_PODS_PER_SERVICE = 100;

/**
 * The pods that the API server calls while a request waits: webhooks and aggregated servers. Only a
 * cluster admin can register one, and the server itself puts a pod's name in its token.
 */
export class Backends {
  private pods = new Set<string>();

  has(user: UserInfo): boolean {
    const pod = user.extra[POD_NAME]?.[0];
    return pod !== undefined && this.pods.has(`${homeNamespaceOf(user)}/${pod}`);
  }

  /** Never ends. */
  async follow(api: Api, log: Log): Promise<void> {
    for (let hasFailed = false; ;) {
      try {
        this.pods = await readPods(api);
        hasFailed = false;
      } catch (error) {
        if (!hasFailed)
          log.warn(
            { cause: messageOf(error) },
            'cannot find the pods of webhooks and aggregated servers, and will keep trying',
          );
        hasFailed = true;
      }
      await sleep(hasFailed ? RETRY_MS : POLL_MS, undefined, { ref: false });
    }
  }
}

async function readPods(api: Api): Promise<Set<string>> {
  const webhooksOf = (kind: string): ReturnType<typeof listAll<V1MutatingWebhookConfiguration>> =>
    listAll<V1MutatingWebhookConfiguration>(
      api,
      `/apis/admissionregistration.k8s.io/v1/${kind}webhookconfigurations`,
    );
  const [mutating, validating, aggregated] = await Promise.all([
    webhooksOf('mutating'),
    webhooksOf('validating'),
    listAll<V1APIService>(api, '/apis/apiregistration.k8s.io/v1/apiservices'),
  ]);
  const services = [
    ...[...mutating, ...validating].flatMap(({ webhooks = [] }) =>
      webhooks.map(({ clientConfig }) => clientConfig.service),
    ),
    ...aggregated.map(({ spec }) => spec?.service),
  ].flatMap((service) => (service ? `${service.namespace}/${service.name}` : []));

  const pods = new Set<string>();
  for (const service of new Set(services)) {
    const [namespace, name] = service.split('/').map(encodeURIComponent);
    const slices = await listAll<V1EndpointSlice>(
      api,
      `/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices`,
      {
        labelSelector: `kubernetes.io/service-name=${name}`,
      },
    );
    // The server writes null for none.
    const endpoints = slices.flatMap(
      (slice) => (slice.endpoints as typeof slice.endpoints | null) ?? [],
    );
    for (const { targetRef } of endpoints.slice(0, MAX_PODS_PER_SERVICE))
      if (targetRef?.kind === 'Pod') pods.add(`${namespace}/${targetRef.name}`);
  }
  return pods;
}
