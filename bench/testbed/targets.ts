import { once } from 'node:events';
import type { Route } from '../load/plan.ts';
import { builtPath } from '../sandbox/package-paths.ts';
import { startProxy } from '../sandbox/proxy-process.ts';
import { endProcess } from '../sandbox/workspace.ts';
import { policyOf, type Scenario } from '../scenario/scenario.ts';
import { addTenantLevels } from './apf.ts';
import type { Fixture } from './fixtures.ts';
import type { PlainProxySettings } from './plain-proxy.ts';
import type { TargetName } from './target-names.ts';
import type { Testbed } from './testbed.ts';

/** What stands between the clients and the server for one run. */
export interface Target {
  readonly route: Route;
  readonly proxyPid?: number;
  readonly seatLimit?: () => Promise<number>;
  stop(): Promise<void>;
}

export interface TargetNeeds {
  readonly testbed: Testbed;
  readonly scenario: Scenario;
  readonly fixture: Fixture;
  /** Flags that give Evenkeel a policy, in place of the one that the scenario implies. */
  readonly policyFlags: readonly string[] | undefined;
  readonly signal: AbortSignal;
}

/** Proxies start afresh, so that no run gains from what an earlier one taught them. */
export async function startTarget(name: TargetName, needs: TargetNeeds): Promise<Target> {
  const { testbed, scenario, fixture, signal } = needs;
  switch (name) {
    case 'direct':
      return { route: testbed.server, stop: () => Promise.resolve() };
    case 'apf-per-tenant':
    case 'apf-40-seats':
      return {
        route: testbed.server,
        stop: await addTenantLevels(testbed, scenario, fixture, signal),
      };
    case 'http-proxy':
      return startPlainProxy(needs);
    case 'evenkeel':
      return startEvenkeel(needs);
  }
}

async function startEvenkeel({ testbed, scenario, policyFlags }: TargetNeeds): Promise<Target> {
  const policy = JSON.stringify(policyOf(scenario, (tenant) => testbed.namespaceOf(tenant)));
  const ownFlags = scenario.usesPolicy
    ? [`--policy=${testbed.workspace.write('policy.json', policy)}`]
    : [];
  const proxy = await startProxy(testbed, { flags: policyFlags ?? ownFlags });
  return {
    route: localRoute(testbed, proxy.url),
    proxyPid: proxy.child.pid,
    async seatLimit() {
      const reply = await fetch(`${proxy.adminUrl}/metrics`);
      return Number(/^evenkeel_seat_limit (\S+)/m.exec(await reply.text())?.[1]);
    },
    stop: () => endProcess(proxy.child),
  };
}

async function startPlainProxy({ testbed, scenario }: TargetNeeds): Promise<Target> {
  const program = builtPath('bench/testbed/plain-proxy.js');
  const child = testbed.workspace.spawn(process.execPath, ['--no-warnings', program], {
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    serialization: 'advanced',
  });
  const { cert, key } = testbed.serving;
  const { protocol } = scenario;
  child.send({ upstream: testbed.server, protocol, cert, key } satisfies PlainProxySettings);
  const [port] = (await once(child, 'message', { signal: AbortSignal.timeout(60_000) })) as [
    number,
  ];
  return {
    route: localRoute(testbed, `https://127.0.0.1:${port}`),
    proxyPid: child.pid,
    stop: () => endProcess(child),
  };
}

function localRoute({ ca }: Testbed, origin: string): Route {
  return { origin, pathPrefix: '', tls: { ca } };
}
