import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Endpoint } from '../load/plan.ts';
import { readGauges, type Gauges } from '../run/gauges.ts';
import type { SandboxServer } from '../sandbox/api-server.ts';
import { startProxy, type ProxyProcess } from '../sandbox/proxy-process.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { waitUntil } from '../sandbox/wait-until.ts';
import { hasEnded } from '../sandbox/workspace.ts';
import type { Fault, Fleet } from '../scenario/scenario.ts';

/** How long a Service goes on sending new connections to a pod that is ending or dead. */
const ENDPOINT_LAG_MS = 1000;

interface Replica extends Endpoint {
  readonly name: string;
  readonly proxy: ProxyProcess;
  isEndpoint: boolean;
}

export interface FaultOptions {
  readonly outageMs: number;
  readonly signal: AbortSignal;
  readonly onEndpoints: (endpoints: readonly Endpoint[]) => void;
}

/** The replicas and API servers of one run, and the part of Kubernetes that would manage them. */
export class RunningFleet {
  readonly fault: Fault | undefined;
  private readonly sandbox: Sandbox;
  private readonly servers: readonly SandboxServer[];
  private readonly flags: readonly string[];
  private readonly replicas: Replica[] = [];

  /** `firstServerUrl` is where the replicas reach the first server, which may be through a relay. */
  static async start(
    sandbox: Sandbox,
    fleet: Fleet,
    policyFlags: readonly string[],
    firstServerUrl: string,
  ): Promise<RunningFleet> {
    const servers = await serversOf(sandbox, fleet);
    const upstreams = [firstServerUrl, ...servers.slice(1).map(({ url }) => url)];
    const flags = [...policyFlags, ...upstreams.map((url) => `--upstream=${url}`)];
    const running = new RunningFleet(sandbox, fleet, servers, flags);
    await Promise.all(
      Array.from({ length: fleet.replicas }, (_, at) => running.add(at + 1, `replica ${at + 1}`)),
    );
    await waitUntil('the replicas to find each other', async () => {
      const gauges = [...(await running.readGauges()).values()];
      return gauges.filter(({ members }) => members === fleet.replicas).length === fleet.replicas;
    });
    return running;
  }

  private constructor(
    sandbox: Sandbox,
    fleet: Fleet,
    servers: readonly SandboxServer[],
    flags: readonly string[],
  ) {
    this.fault = fleet.fault;
    this.sandbox = sandbox;
    this.servers = servers;
    // A name of its own, so that it does not meet the Leases that an earlier run left.
    const group = `default/bench-${randomBytes(4).toString('hex')}`;
    this.flags = [
      ...flags,
      ...(fleet.replicas > 1 ? [`--replica-group=${group}`] : []),
      `--shutdown-delay-duration=${fleet.shutdownDelayMs}ms`,
      `--shutdown-watch-termination-grace-period=${fleet.watchGraceMs}ms`,
    ];
  }

  get origin(): string {
    return this.replicas[0]?.proxy.url ?? '';
  }

  get endpoints(): Endpoint[] {
    return this.replicas
      .filter(({ isEndpoint }) => isEndpoint)
      .map(({ replica, port }) => ({ replica, port }));
  }

  /** By name, of the replicas that answer. */
  async readGauges(): Promise<Map<string, Gauges>> {
    const gauges = new Map<string, Gauges>();
    await Promise.allSettled(
      this.living().map(async ({ name, proxy }) => {
        gauges.set(name, await readGauges(proxy.adminUrl));
      }),
    );
    return gauges;
  }

  async seatLimit(): Promise<number> {
    return (await readGauges(this.living()[0]?.proxy.adminUrl ?? '')).groupSeats;
  }

  /** Resolves when the fault is over. */
  async suffer(fault: Fault, options: FaultOptions): Promise<void> {
    switch (fault) {
      case 'kill-replica': {
        const last = this.inOrder().at(-1);
        if (last) await this.end(last, 'SIGKILL', options);
        return;
      }
      case 'rolling-restart':
        return this.roll(options);
      case 'kill-server':
        return this.servers.at(-1)?.kill();
      case 'outage':
        await Promise.all(this.servers.map((server) => server.kill()));
        await sleep(options.outageMs, undefined, { signal: options.signal });
        await Promise.all(this.servers.map((server) => server.restart()));
    }
  }

  /** Leaves the sandbox's first server running. */
  async stop(): Promise<void> {
    await Promise.all(this.replicas.map(({ proxy }) => proxy.stop()));
    await Promise.all(this.servers.slice(1).map((server) => server.kill()));
  }

  /** As a Deployment with a surge of one, which does not wait for an old pod to finish draining. */
  private async roll(options: FaultOptions): Promise<void> {
    const drains: Promise<void>[] = [];
    for (const old of this.inOrder()) {
      options.signal.throwIfAborted();
      await this.add(old.replica, `${old.name}, new`);
      options.onEndpoints(this.endpoints);
      drains.push(this.end(old, 'SIGTERM', options));
    }
    await Promise.all(drains);
  }

  private async add(replica: number, name: string): Promise<void> {
    const proxy = await startProxy(this.sandbox, { flags: this.flags });
    const port = Number(new URL(proxy.url).port);
    this.replicas.push({ replica, name, proxy, port, isEndpoint: true });
  }

  private async end(
    replica: Replica,
    signal: NodeJS.Signals,
    options: FaultOptions,
  ): Promise<void> {
    setTimeout(() => {
      replica.isEndpoint = false;
      // After the run, the clients may be another run's.
      if (this.living().length > 0) options.onEndpoints(this.endpoints);
    }, ENDPOINT_LAG_MS).unref();
    await replica.proxy.stop(signal);
  }

  private inOrder(): Replica[] {
    return this.replicas.toSorted((a, b) => a.replica - b.replica);
  }

  private living(): Replica[] {
    return this.replicas.filter(({ proxy }) => !hasEnded(proxy.child));
  }
}

/** Servers past the first run only while a fleet needs them. */
async function serversOf(sandbox: Sandbox, { servers }: Fleet): Promise<SandboxServer[]> {
  for (let at = 1; at < servers; at++) {
    await (sandbox.servers[at]?.restart() ?? sandbox.addServer());
  }
  return sandbox.servers.slice(0, servers);
}
