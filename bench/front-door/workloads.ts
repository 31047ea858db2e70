import { setTimeout as sleep } from 'node:timers/promises';
import { paddingFor } from '../load/padding.ts';
import type { Client } from './client.ts';
import type { KubeadmNode } from './kubeadm-node.ts';

const FLOOD = { inFlight: 200, objects: 300, objectBytes: 10_000 };
const POLL_MS = 200;

/** A user who has the name of the namespace, and may do anything in it. */
export async function newTenant(plane: KubeadmNode, name: string): Promise<Client> {
  await plane.kubectl('create', 'namespace', name);
  await plane.kubectl(
    '-n',
    name,
    'create',
    'rolebinding',
    name,
    '--clusterrole=cluster-admin',
    `--user=${name}`,
  );
  return plane.client(await plane.issue(name));
}

/** Until all its pods are bound to nodes; Infinity if they are not within `limitMs`. */
export async function timeDeployment(
  client: Client,
  namespace: string,
  name: string,
  replicas: number,
  limitMs: number,
): Promise<number> {
  const labels = { app: name };
  const startMs = performance.now();
  await client.call('POST', `/apis/apps/v1/namespaces/${namespace}/deployments`, {
    metadata: { name },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name, image: name }] } },
    },
  });
  const bound = `/api/v1/namespaces/${namespace}/pods?resourceVersion=0&labelSelector=app=${name}&fieldSelector=spec.nodeName!=`;
  while (performance.now() - startMs < limitMs) {
    await sleep(POLL_MS);
    const answer = await client.send('GET', bound);
    if (
      answer.status === 200 &&
      (JSON.parse(answer.text()) as { items: unknown[] }).items.length >= replicas
    )
      return performance.now() - startMs;
  }
  return Infinity;
}

/** Keeps 200 LISTs of 3 MB in flight. Gives the function that ends that, and tells how many were served a second. */
export async function startListFlood(client: Client, namespace: string): Promise<() => number> {
  const path = `/api/v1/namespaces/${namespace}/configmaps`;
  for (let at = 0; at < FLOOD.objects; at++)
    await client.call('POST', path, {
      metadata: { name: `filler-${at}` },
      data: { text: paddingFor(FLOOD.objectBytes) },
    });
  const startMs = performance.now();
  const state = { served: 0, isOver: false };
  const list = async (): Promise<void> => {
    while (!state.isOver) {
      if ((await client.send('GET', path)).status === 200) state.served++;
      else await sleep(1000);
    }
  };
  for (let at = 0; at < FLOOD.inFlight; at++) void list();
  return () => {
    state.isOver = true;
    client.close();
    return (1000 * state.served) / (performance.now() - startMs);
  };
}

/** How often the controller manager and the scheduler have read a whole collection, and opened a watch. */
export function informerCalls(plane: KubeadmNode): { lists: number; watches: number } {
  const lines = plane
    .read('audit.log')
    .split('\n')
    .filter((line) => /"username":"system:kube-(controller-manager|scheduler)"/.test(line));
  const watches = lines.filter((line) => line.includes('"stage":"ResponseStarted"'));
  const lists = [
    ...lines.filter((line) => line.includes('"verb":"list"')),
    ...watches.filter((line) => line.includes('sendInitialEvents=true')),
  ];
  return { lists: lists.length, watches: watches.length };
}
