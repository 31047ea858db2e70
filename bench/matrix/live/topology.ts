import type { ChildProcess } from 'node:child_process';
import { UserError } from '../../../src/util/errors.ts';
import type { Route } from '../../load/plan.ts';
import { startDelayRelay, type DelayRelay } from '../../network/delay-relay.ts';
import { HelperProcess } from '../../sandbox/helper-process.ts';
import { kubeconfigText } from '../../sandbox/kubeconfig.ts';
import { startProxy } from '../../sandbox/proxy-process.ts';
import { makeServingFiles } from '../../sandbox/serving-files.ts';
import { Workspace } from '../../sandbox/workspace.ts';
import type { Cell } from '../cells.ts';
import { POLICY } from '../workload.ts';
import type { ClientsOrders } from './clients-process.ts';
import type { ServerOrders } from './server-process.ts';

/** The parts of one live run: clients, perhaps the proxy, the relay, and the server, in that order. */
export interface Topology {
  readonly noisy: HelperProcess<ClientsOrders>;
  readonly quiet: HelperProcess<ClientsOrders>;
  /** Where the clients connect. */
  readonly route: Route;
  readonly proxy: ChildProcess | undefined;
  readonly relay: DelayRelay;
  readonly server: HelperProcess<ServerOrders>;
}

/** Runs `play` on a new stage, of which nothing is left afterwards. */
export async function withTopology<T>(
  plan: { cell: Cell; seed: number; isProxied: boolean; signal: AbortSignal },
  play: (topology: Topology) => Promise<T>,
): Promise<T> {
  const { cell, seed, isProxied, signal } = plan;
  signal.throwIfAborted();
  const workspace = new Workspace();
  let relay: DelayRelay | undefined;
  try {
    const server = new HelperProcess<ServerOrders>(workspace, 'matrix/live/server-process');
    const noisy = new HelperProcess<ClientsOrders>(workspace, 'matrix/live/clients-process');
    const quiet = new HelperProcess<ClientsOrders>(workspace, 'matrix/live/clients-process');
    const { authority, serving } = await makeServingFiles(workspace);
    const port = await server.order('listen', { cell, seed, cert: serving.cert, key: serving.key });
    relay = await startDelayRelay(port, { delayMs: cell.roundTripMs, jitterMs: cell.jitterMs });

    const endpoint = { url: `https://127.0.0.1:${relay.port}`, ca: authority.cert };
    const kubeconfig = kubeconfigText(endpoint, { token: 'evenkeel' });
    const host = { workspace, serving, adminKubeconfig: workspace.write('kubeconfig', kubeconfig) };
    const flags = [`--policy=${workspace.write('policy.yaml', JSON.stringify(POLICY))}`];
    const proxy = isProxied ? await startProxy(host, { flags }) : undefined;
    const route = { origin: (proxy ?? endpoint).url, pathPrefix: '', tls: { ca: authority.cert } };
    const topology = { noisy, quiet, route, proxy: proxy?.child, relay, server };

    signal.throwIfAborted();
    return await new Promise<T>((resolve, reject) => {
      const interrupt = (): void => reject(signal.reason as Error);
      signal.addEventListener('abort', interrupt);
      // The clients would go on, and their failures pass for the law's doing.
      proxy?.child.once('exit', () =>
        reject(new UserError(`evenkeel serve ended: ${proxy.logLines.slice(-8).join(' ')}`)),
      );
      server.child.once('exit', () => reject(new UserError('The model server ended.')));
      play(topology)
        .then(resolve, reject)
        .finally(() => signal.removeEventListener('abort', interrupt));
    });
  } finally {
    relay?.close();
    await workspace.close();
  }
}
