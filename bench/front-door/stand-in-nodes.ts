import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from './client.ts';
import type { KubeadmNode } from './kubeadm-node.ts';

const RENEWAL_MS = 10_000;
const RETRY_MS = 1000;
const LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';
const JOINING_AT_ONCE = 8;

/** Kubelets as the API server sees them: each has its own certificate and connection, a Lease and watches. */
export class StandInNodes {
  openWatches = 0;
  refusedWatches = 0;
  /** How long each renewal took, or Infinity if it failed. */
  renewalsMs: number[] = [];
  /** The longest that a Lease has gone without a renewal. */
  longestGapMs = 0;
  private isStopped = false;

  constructor(private readonly plane: KubeadmNode) {}

  async join(count: number): Promise<void> {
    let next = 0;
    const joinInTurn = async (): Promise<void> => {
      while (next < count) await this.joinOne(`node-${next++}`);
    };
    await Promise.all(Array.from({ length: JOINING_AT_ONCE }, joinInTurn));
  }

  stop(): void {
    this.isStopped = true;
  }

  private async joinOne(name: string): Promise<void> {
    const client = this.plane.client(
      await this.plane.issue(`system:node:${name}`, ['system:nodes']),
    );
    const capacity = { cpu: '64', memory: '256Gi', pods: '250' };
    const conditions = [
      { type: 'Ready', status: 'True', lastHeartbeatTime: new Date().toISOString() },
    ];
    await client.call('POST', '/api/v1/nodes', {
      metadata: { name },
      status: { capacity, allocatable: capacity, conditions },
    });
    const { metadata } = await client.call<{ metadata: { resourceVersion: string } }>(
      'POST',
      LEASES,
      {
        metadata: { name },
        spec: { holderIdentity: name, leaseDurationSeconds: 40 },
      },
    );
    const watched = [
      `/api/v1/pods?fieldSelector=spec.nodeName=${name}&`,
      `/api/v1/nodes?fieldSelector=metadata.name=${name}&`,
      '/api/v1/services?',
      '/apis/storage.k8s.io/v1/csidrivers?',
      '/apis/node.k8s.io/v1/runtimeclasses?',
    ];
    for (const path of watched)
      this.watch(
        client,
        `${path}watch=1&allowWatchBookmarks=true&resourceVersion=${metadata.resourceVersion}`,
      );
    void this.renew(client, name);
  }

  private watch(client: Client, path: string): void {
    if (this.isStopped) return;
    const stream = client.open('GET', path).resume();
    stream.on('close', () => setTimeout(() => this.watch(client, path), RETRY_MS).unref());
    stream.on('response', (headers) => {
      const isOpen = headers[':status'] === 200;
      this[isOpen ? 'openWatches' : 'refusedWatches']++;
      if (isOpen) stream.on('close', () => this.openWatches--);
    });
  }

  private async renew(client: Client, name: string): Promise<void> {
    let renewedMs = performance.now();
    for (let pauseMs = Math.random() * RENEWAL_MS; ;) {
      await sleep(pauseMs, undefined, { ref: false });
      if (this.isStopped) return;
      const startMs = performance.now();
      const renewTime = new Date().toISOString().replace('Z', '000Z');
      const isRenewed =
        (await client.send('PATCH', `${LEASES}/${name}`, { spec: { renewTime } })).status === 200;
      this.renewalsMs.push(isRenewed ? performance.now() - startMs : Infinity);
      this.longestGapMs = Math.max(this.longestGapMs, performance.now() - renewedMs);
      if (isRenewed) renewedMs = performance.now();
      pauseMs = isRenewed ? RENEWAL_MS : RETRY_MS;
    }
  }
}
