import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import type { Route } from '../load/plan.ts';
import { readGauges, scrapeMetrics } from '../run/gauges.ts';
import { builtPath } from '../sandbox/package-paths.ts';
import { startProxy, type ProxyProcess } from '../sandbox/proxy-process.ts';
import { waitUntil } from '../sandbox/wait-until.ts';
import { endProcess } from '../sandbox/workspace.ts';
import { policyOf, type Scenario } from '../scenario/scenario.ts';
import { addTenantLevels } from '../testbed/apf.ts';
import type { Fixture } from '../testbed/fixtures.ts';
import type { Testbed } from '../testbed/testbed.ts';
import type { PlainProxyPorts, PlainProxySettings } from './plain-proxy.ts';
import { RunningFleet } from './running-fleet.ts';
import type { FleetName, TargetName } from './target-names.ts';

/** What stands between the clients and the server for one run. */
export interface Target {
  readonly route: Route;
  readonly proxyPid?: number;
  readonly seatLimit?: () => Promise<number>;
  readonly metrics?: () => Promise<string>;
  readonly fleet?: RunningFleet;
  /** When it has confined someone, by the time of day in milliseconds. */
  readonly confinementsMs?: () => number[];
  /** Undoes what would affect other targets. */
  readonly release?: () => Promise<void>;
}

/**
 * Readies the targets at one distance for their runs. A proxy starts on first use and then stays up,
 * as a real one does.
 */
export class Targets {
  private plainProxy: { readonly child: ChildProcess; readonly ports: PlainProxyPorts } | undefined;
  private readonly proxies = new Map<string, ProxyProcess & { readonly policy: string }>();

  /** `policyFlags` give Evenkeel a policy, in place of the one that each scenario implies. */
  constructor(
    private readonly testbed: Testbed,
    private readonly policyFlags: readonly string[] | undefined,
    private readonly baselinePath: string | undefined,
    private readonly signal: AbortSignal,
  ) {}

  /** The way to the server past every target. */
  get server(): Route {
    return this.testbed.server;
  }

  async open(name: TargetName | FleetName, scenario: Scenario, fixture: Fixture): Promise<Target> {
    const route = this.server;
    switch (name) {
      case 'direct':
        return { route };
      case 'apf-per-tenant':
      case 'apf-40-seats':
        return {
          route,
          release: await addTenantLevels(this.testbed, scenario, fixture, this.signal),
        };
      case 'http-proxy': {
        const { child, ports } = (this.plainProxy ??= await startPlainProxy(this.testbed));
        const origin = `https://127.0.0.1:${ports[scenario.protocol]}`;
        return { route: this.localRoute(origin), proxyPid: child.pid };
      }
      case 'evenkeel':
      case 'baseline': {
        const confines = name === 'evenkeel' && scenario.directTraffic === 'confine';
        const proxy = await (confines
          ? this.startConfining(scenario)
          : this.proxyFor(name, scenario));
        const { url, adminUrl, child } = proxy;
        const seatLimit = async (): Promise<number> => (await readGauges(adminUrl)).seats;
        const metrics = (): Promise<string> => scrapeMetrics(adminUrl);
        return {
          route: this.localRoute(url),
          proxyPid: child.pid,
          seatLimit,
          metrics,
          ...(confines && confinementOf(proxy)),
        };
      }
      case 'one-proxy':
      case 'fleet': {
        const fleet = await this.startFleet(scenario, name === 'one-proxy');
        const seatLimit = (): Promise<number> => fleet.seatLimit();
        const release = (): Promise<void> => fleet.stop();
        return { route: this.localRoute(fleet.origin), fleet, seatLimit, release };
      }
    }
  }

  async close(): Promise<void> {
    for (const proxy of [this.plainProxy, ...this.proxies.values()]) {
      if (proxy) await endProcess(proxy.child);
    }
  }

  private startConfining(scenario: Scenario): Promise<ProxyProcess> {
    const path = this.testbed.workspace.write(
      'confining-policy.json',
      JSON.stringify(policyOf(scenario)),
    );
    return startProxy(this.testbed, { flags: this.policyFlags ?? [`--policy=${path}`] });
  }

  private startFleet(scenario: Scenario, isSingle: boolean): Promise<RunningFleet> {
    const { sandbox, workspace, server } = this.testbed;
    if (!sandbox || !scenario.fleet) throw new Error(`${scenario.name} cannot run on a fleet.`);
    const path = workspace.write('fleet-policy.json', JSON.stringify(policyOf(scenario)));
    const fleet = isSingle ? { ...scenario.fleet, replicas: 1, fault: undefined } : scenario.fleet;
    return RunningFleet.start(
      sandbox,
      fleet,
      this.policyFlags ?? [`--policy=${path}`],
      server.origin,
    );
  }

  private async proxyFor(name: 'evenkeel' | 'baseline', scenario: Scenario): Promise<ProxyProcess> {
    const { testbed, policyFlags } = this;
    const policy = JSON.stringify(
      policyOf(
        scenario.directTraffic === 'confine' ? { ...scenario, directTraffic: undefined } : scenario,
        (tenant) => testbed.namespaceOf(tenant),
      ),
    );
    const running = this.proxies.get(name);
    if (running && (policyFlags !== undefined || policy === running.policy)) return running;

    const latestNotice = (): string | undefined =>
      running?.logLines.findLast((line) => line.includes('"msg":"policy applied"'));
    const noticeBefore = latestNotice();
    const path = testbed.workspace.write(`policy-${name}-${scenario.distanceMs}ms.json`, policy);
    if (running)
      await waitUntil('Evenkeel to apply the policy', () => latestNotice() !== noticeBefore);
    const program = name === 'baseline' ? this.baselinePath : undefined;
    const proxy =
      running ??
      (await startProxy(testbed, { flags: policyFlags ?? [`--policy=${path}`], program }));
    this.proxies.set(name, { ...proxy, policy });
    return proxy;
  }

  private localRoute(origin: string): Route {
    return { origin, pathPrefix: '', tls: { ca: this.testbed.ca } };
  }
}

/** A proxy that shuts down releases everyone. */
function confinementOf(proxy: ProxyProcess): Pick<Target, 'confinementsMs' | 'release'> {
  return {
    confinementsMs: () =>
      proxy.logLines
        .filter((line) => line.includes('"msg":"direct traffic confined"'))
        .map((line) => Date.parse((JSON.parse(line) as { time: string }).time)),
    release: () => proxy.stop('SIGTERM').then(() => undefined),
  };
}

async function startPlainProxy(
  testbed: Testbed,
): Promise<{ child: ChildProcess; ports: PlainProxyPorts }> {
  const program = builtPath('bench/targets/plain-proxy.js');
  const child = testbed.workspace.spawn(process.execPath, ['--no-warnings', program], {
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    serialization: 'advanced',
  });
  const { cert, key } = testbed.serving;
  child.send({ upstream: testbed.server, cert, key } satisfies PlainProxySettings);
  const signal = AbortSignal.timeout(60_000);
  const [ports] = (await once(child, 'message', { signal })) as [PlainProxyPorts];
  return { child, ports };
}
