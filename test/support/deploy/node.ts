import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Sandbox } from '../../../bench/sandbox/sandbox.ts';
import { hasEnded } from '../../../bench/sandbox/workspace.ts';
import { read } from '../cluster/cluster.ts';
import { asProcess, startPod } from './pod.ts';

const CONTROLLERS = 'deployment,replicaset,job,garbagecollector,namespace,serviceaccount';

/**
 * Starts the real controllers, and stands in for the kubelet and kube-proxy of one node. The pods of the
 * namespace `evenkeel` run as processes, and all others are only called ready.
 */
export function startNode(sandbox: Sandbox, runtimeFor = () => asProcess()) {
  sandbox.workspace.spawn(
    sandbox.programPath('kube-controller-manager'),
    [
      `--kubeconfig=${sandbox.adminKubeconfig}`,
      `--controllers=${CONTROLLERS}`,
      '--secure-port=0',
      '--leader-elect=false',
      '--kube-api-qps=200',
    ],
    { stdio: 'ignore' },
  );
  const byUid = new Map();
  const servers = [];
  const replicas = () =>
    [...byUid.values()].filter((each) => each.isServing && !hasEnded(each.child));
  let turn = 0;
  let isStopped = false;

  async function syncPod(pod) {
    const { uid, namespace, name } = pod.metadata;
    const report = (status) =>
      sandbox.request('PATCH', `/api/v1/namespaces/${namespace}/pods/${name}/status`, { status });
    const ready = {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: new Date() }],
    };
    if (pod.status.phase !== 'Pending') return;
    if (namespace !== 'evenkeel') return report(ready);
    if (!byUid.has(uid))
      byUid.set(uid, await startPod(sandbox, pod, runtimeFor(pod.spec.containers[0].image)));
    const started = byUid.get(uid);
    if (pod.spec.restartPolicy === 'Never') {
      if (hasEnded(started.child))
        await report({ phase: started.child.exitCode === 0 ? 'Succeeded' : 'Failed' });
    } else if ((started.isServing = await started.isReady())) await report(ready);
  }

  const syncing = (async () => {
    for (; !isStopped; await sleep(250)) {
      const { items } = await read(sandbox, '/api/v1/pods');
      for (const pod of items) await syncPod(pod);
      for (const [uid, started] of byUid) {
        if (!started.isServing || items.some(({ metadata }) => metadata.uid === uid)) continue;
        started.isServing = false;
        started.child.kill('SIGTERM');
      }
    }
  })();

  return {
    replicas,
    /** All that its pods have printed. */
    output: () =>
      [...byUid.values()].map(({ printed }) => printed.stdout + printed.stderr).join(''),
    /** Sends each connection to this address to a ready replica. */
    async forward(host: string, port: number) {
      const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
        const replica = replicas()[turn++ % replicas().length];
        if (!replica) return client.destroy();
        const [host, port] = replica.addressByPort.get('https').split(':');
        const upstream = connect({ host, port, allowHalfOpen: true, noDelay: true });
        pipeline(client, upstream, client, () => undefined);
      });
      servers.push(server);
      await once(server.listen(port, host), 'listening');
    },
    async stop() {
      isStopped = true;
      for (const server of servers) server.close();
      await syncing;
    },
  };
}
