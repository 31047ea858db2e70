import type { ChildProcess } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { usageOf } from '../run/process-usage.ts';

import { endProcess, hasEnded } from '../sandbox/workspace.ts';
import { KubeadmNode } from './kubeadm-node.ts';
import { StandInNodes } from './stand-in-nodes.ts';
import { informerCalls, newTenant, startListFlood, timeDeployment } from './workloads.ts';

const PODS = 100;
const DEPLOYMENT_LIMIT_MS = 60_000;
/** Longer than a leader may go without renewing its Lease. */
const LEADER_LOST_MS = 15_000;
const NODE_COUNT = 1000;
const STEADY_MS = 20_000;
const POLICY =
  'version: 1\ndiscover: [{ namespacePattern: "{tenant}" }]\ntenants: [{ name: noisy, subjects: [{ kind: User, name: noisy }] }, { name: quiet, subjects: [{ kind: User, name: quiet }] }]';

interface Running {
  readonly plane: KubeadmNode;
  readonly nodes: StandInNodes;
  readonly proxy: ChildProcess | undefined;
  readonly server: ChildProcess;
}

const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;

async function withPlane(
  hasFrontDoor: boolean,
  measure: (running: Running) => Promise<string[]>,
): Promise<string[]> {
  const plane = await KubeadmNode.prepare(hasFrontDoor);
  const nodes = new StandInNodes(plane);
  try {
    const proxy = hasFrontDoor ? plane.start('evenkeel') : undefined;
    const server = plane.start('kube-apiserver');
    await plane.untilReady();
    if (proxy) await plane.installPolicy(POLICY);
    const lines = await measure({ plane, nodes, proxy, server });
    return lines.map((line) => `${proxy ? 'evenkeel' : 'direct  '}  ${line}`);
  } finally {
    nodes.stop();
    await plane.close();
  }
}

/** A Deployment beside a LIST flood, and before that a restart of the proxy. */
export function measureFlood(hasFrontDoor: boolean): Promise<string[]> {
  return withPlane(hasFrontDoor, async ({ plane, nodes, proxy }) => {
    const leaders = ['kube-controller-manager', 'kube-scheduler'].map((name) => plane.start(name));
    // Each ends when it loses its Lease.
    const lost = (): string => `${leaders.filter(hasEnded).length} leaders lost`;
    await nodes.join(10);
    const [quiet, noisy] = [await newTenant(plane, 'quiet'), await newTenant(plane, 'noisy')];
    const deploy = (name: string, pods: number): Promise<number> =>
      timeDeployment(quiet, 'quiet', name, pods, DEPLOYMENT_LIMIT_MS);
    await deploy('warm-up', 1);
    const idleMs = await deploy('idle', PODS);
    const lines = [];
    if (proxy) {
      const before = informerCalls(plane);
      await endProcess(proxy);
      const killedMs = performance.now();
      plane.start('evenkeel');
      await plane.untilReady();
      const backMs = performance.now() - killedMs;
      await sleep(LEADER_LOST_MS);
      const after = informerCalls(plane);
      lines.push(
        `killed: serving after ${seconds(backMs)}; ${lost()}; ${after.watches - before.watches} watches resumed, ${after.lists - before.lists} lists`,
      );
    }
    const endFlood = await startListFlood(noisy, 'noisy');
    await sleep(5000);
    const [floodedMs] = await Promise.all([deploy('flooded', PODS), sleep(LEADER_LOST_MS)]);
    const taken =
      floodedMs === Infinity
        ? `over ${seconds(DEPLOYMENT_LIMIT_MS)}`
        : `${seconds(floodedMs)} (${(floodedMs / idleMs).toFixed(2)} times)`;
    return [
      ...lines,
      `${PODS} pods bound: idle ${seconds(idleMs)}, beside the flood ${taken}`,
      `${lost()}; longest time between a node's renewals ${seconds(nodes.longestGapMs)}; ${endFlood().toFixed(0)} LISTs a second`,
    ];
  });
}

export function measureNodes(hasFrontDoor: boolean): Promise<string[]> {
  return withPlane(hasFrontDoor, async ({ nodes, proxy, server }) => {
    const idleMiB = usageOf(proxy?.pid)?.residentMiB;
    await nodes.join(NODE_COUNT);

    await sleep(10_000);
    const before = [proxy, server].map((child) => usageOf(child?.pid));
    nodes.renewalsMs = [];
    await sleep(STEADY_MS);
    const [ofProxy, ofServer] = [proxy, server].map((child, at) => {
      const { cpuMs = 0, residentMiB } = usageOf(child?.pid) ?? {};
      return `${((100 * (cpuMs - (before[at]?.cpuMs ?? 0))) / STEADY_MS).toFixed(1)}% of a core and ${residentMiB} MiB`;
    });
    const sorted = nodes.renewalsMs.toSorted((a, b) => a - b);
    return [
      `${NODE_COUNT} nodes, ${nodes.openWatches} watches open and ${nodes.refusedWatches} refused; p99 of a renewal ${sorted[Math.floor(0.99 * sorted.length)]?.toFixed(0)} ms; the API server takes ${ofServer}`,
      ...(proxy ? [`the proxy takes ${ofProxy}; with no nodes, ${idleMiB} MiB`] : []),
    ];
  });
}
