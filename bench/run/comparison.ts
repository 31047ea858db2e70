import { availableParallelism, cpus, totalmem } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatPolicy, formatYaml } from '../../src/policy/format-policy.ts';
import type { Policy } from '../../src/policy/policy.ts';
import { LoadProcess } from '../load/load-process.ts';
import type { LoadPlan } from '../load/plan.ts';
import { atDistance } from '../network/distance.ts';
import { policyWarningOf } from '../scenario/policy-fit.ts';
import { loadsOf, policyOf, sends, type Scenario } from '../scenario/scenario.ts';
import {
  isProxy,
  RUN_TITLES,
  serverFlagsFor,
  type RunName,
  type TargetName,
} from '../targets/target-names.ts';
import { Targets, type Target } from '../targets/targets.ts';
import { collectCreates } from '../testbed/creates.ts';
import { changeRecently, Fixtures, type Fixture } from '../testbed/fixtures.ts';
import { ServerManager } from '../testbed/server-manager.ts';
import type { Testbed } from '../testbed/testbed.ts';
import { startWebhook } from '../testbed/webhook.ts';
import { measure, type Clients } from './measure.ts';
import { primingScenario } from './priming.ts';
import { Progress } from './progress.ts';
import { RESULTS_VERSION, type Results, type Run } from './results.ts';
import { schedule, type Step } from './schedule.ts';

/** A named cluster's backlog cannot be seen, so it gets a fixed rest between runs. */
const REST_MS = 2000;
const MAX_BASELINE = { warmUpMs: 500, durationMs: 5000 };

export interface ComparisonOptions {
  readonly scenarios: readonly Scenario[];
  readonly targets: readonly TargetName[];
  readonly repeats: number;
  /** How long each proxy is exercised before its first run. */
  readonly primingMs: number;
  /** In place of the one that each scenario implies. */
  readonly policy?: { readonly path: string; readonly read: Policy } | undefined;
  /** The executable of the target `baseline`. */
  readonly baselinePath?: string | undefined;
  /** Saves restarts, at the price of the server's memory figure in runs that follow a heavy one. */
  readonly reuseServer?: boolean;
  readonly signal: AbortSignal;
  /** Called after every run, with all that is known so far. */
  readonly onResults: (results: Results) => void;
}

/** Runs scenarios against targets on one testbed. */
export class Comparison {
  private readonly manager: ServerManager | undefined;
  private readonly clients: Clients;
  /** Each distance has proxies of its own, which have never seen another. */
  private readonly targetsByDistance = new Map<number, Targets>();
  private readonly primed = new Set<string>();
  private readonly progress = new Progress();
  /** Scenarios with the same quiet clients share one baseline in each repeat. */
  private readonly baselines = new Map<string, Run>();
  private hasSentLoad = false;

  constructor(
    private readonly testbed: Testbed,
    private readonly options: ComparisonOptions,
  ) {
    const { sandbox, workspace } = testbed;
    this.manager = sandbox && new ServerManager(sandbox);
    this.clients = { quiet: new LoadProcess(workspace), flood: new LoadProcess(workspace) };
  }

  async run(): Promise<Results> {
    const { scenarios, targets, repeats, signal, onResults } = this.options;
    const results = await emptyResults(this.testbed, this.options);
    for (const { warning } of results.scenarios)
      if (warning) this.progress.say(`Warning: ${warning}`);
    this.progress.say('Making tenants and objects.');
    const maker = new Fixtures(this.testbed, signal);
    const fixtures: Fixture[] = [];
    for (const scenario of scenarios) fixtures.push(await maker.prepare(scenario));
    const priming = primingScenario(this.options);
    const primer = priming && { scenario: priming, fixture: await maker.prepare(priming) };

    const steps = schedule(scenarios, targets, repeats);
    // First of all, so that the restart before the first run also clears what priming leaves.
    if (primer) for (const step of steps) await this.prime(step, primer.scenario, primer.fixture);
    for (const [at, step] of steps.entries()) {
      const index = scenarios.indexOf(step.scenario);
      const label = `${step.scenario.name}, repeat ${step.repeat}: ${RUN_TITLES[step.target]}`;
      this.progress.begin(`[${at + 1}/${steps.length}] ${label}`);
      const run = await this.runOrRecall(step, fixtures[index] as Fixture);
      this.progress.end(step.scenario, run);
      results.scenarios[index]?.runs.push(run);
      results.complete = at === steps.length - 1;
      onResults(results);
    }
    return results;
  }

  /** A sandbox whose etcd was slowed last is of no use after this. */
  async close(): Promise<void> {
    this.progress.stop();
    await Promise.all([
      this.clients.quiet.end(),
      this.clients.flood.end(),
      ...[...this.targetsByDistance.values()].map((targets) => targets.close()),
    ]);
    this.manager?.close();
  }

  private async targetsFor({ distanceMs }: Scenario): Promise<Targets> {
    const { policy, signal } = this.options;
    const targets =
      this.targetsByDistance.get(distanceMs) ??
      new Targets(
        await atDistance(this.testbed, distanceMs),
        policy && [`--policy=${policy.path}`],
        this.options.baselinePath,
        signal,
      );
    this.targetsByDistance.set(distanceMs, targets);
    return targets;
  }

  private async runOrRecall(step: Step, fixture: Fixture): Promise<Run> {
    if (step.target !== 'idle') return this.runOnce(step, fixture);
    const { objects, protocol, gzip, distanceMs, etcdDelayMs } = step.scenario;
    const loads = loadsOf(step.scenario).filter((load) => load.quiet);
    const copies = loads.map((load) => fixture.tokens.get(load.name)?.length);
    const setting = [objects, protocol, gzip, distanceMs, etcdDelayMs];
    const key = JSON.stringify([step.repeat, loads, copies, setting]);
    const run = this.baselines.get(key) ?? (await this.runOnce(step, fixture));
    this.baselines.set(key, run);
    return run;
  }

  private async prime(
    { target: name, scenario: { protocol, distanceMs, directTraffic } }: Step,
    priming: Scenario,
    fixture: Fixture,
  ): Promise<void> {
    const key = JSON.stringify([name, protocol, distanceMs]);
    if (!isProxy(name) || directTraffic === 'confine' || this.primed.has(key)) return;
    this.primed.add(key);
    this.progress.begin(`Priming ${RUN_TITLES[name]}`);
    const scenario = { ...priming, protocol, distanceMs, etcdDelayMs: 0 };
    await this.manager?.prepare({});
    const targets = await this.targetsFor(scenario);
    await this.send(scenario, fixture, await targets.open(name, scenario, fixture));
    this.progress.stop();
  }

  private async runOnce({ scenario, target: name, repeat }: Step, fixture: Fixture): Promise<Run> {
    await this.readyServer(scenario, name);
    const isMetered = !scenario.fleet && !this.manager?.hasLargeHeap();
    const serverPid = isMetered ? this.testbed.sandbox?.serverPid() : undefined;
    const targets = await this.targetsFor(scenario);
    if (name === 'idle') {
      const direct = await targets.open('direct', scenario, fixture);
      return {
        target: name,
        repeat,
        ...(await this.send(baselineOf(scenario), fixture, direct, serverPid)),
      };
    }

    const target = await targets.open(name, scenario, fixture);
    const stopWebhook = sends(scenario, 'webhook-write')
      ? await startWebhook(this.testbed, fixture, target.route, scenario)
      : undefined;
    if (sends(scenario, 'informer')) await changeRecently(this.testbed.admin, fixture.objects);
    const measured = await this.send(scenario, fixture, target, serverPid);
    // After an error or an interruption, closing the testbed removes these.
    await stopWebhook?.();
    await target.release?.();
    const creates = sends(scenario, 'create')
      ? await collectCreates(this.testbed.admin, fixture.objects)
      : undefined;
    return { target: name, repeat, ...measured, creates };
  }

  private async readyServer(scenario: Scenario, name: RunName): Promise<void> {
    const { signal, reuseServer } = this.options;
    await this.manager?.prepare({
      flags: serverFlagsFor(name),
      etcdDelayMs: scenario.etcdDelayMs,
      hasCountedObjects: sends(scenario, 'list', 'cached-list', 'watch-replay'),
      hasSmallHeap: !reuseServer && !scenario.fleet,
    });
    if (!this.manager && this.hasSentLoad) await sleep(REST_MS);
    signal.throwIfAborted();
  }

  private async send(
    scenario: Scenario,
    fixture: Fixture,
    target: Target,
    serverPid?: number,
  ): ReturnType<typeof measure> {
    const { warmUpMs, durationMs, protocol, gzip } = scenario;
    const { server } = await this.targetsFor(scenario);
    const loads = loadsOf(scenario).map((load): LoadPlan => ({
      load,
      route: load.bypass ? server : target.route,
      tokens: fixture.tokens.get(load.name) ?? [],
    }));
    const endpoints = target.fleet?.endpoints;
    this.hasSentLoad = true;
    this.manager?.delayEtcd(scenario.etcdDelayMs);
    const measured = await measure({
      plan: { warmUpMs, durationMs, protocol, gzip, objects: fixture.objects, loads, endpoints },
      graceMs: scenario.graceMs,
      clients: this.clients,
      target,
      serverPid,
      signal: this.options.signal,
      onProgress: (fraction) => this.progress.update(fraction),
    });
    this.manager?.delayEtcd(0);
    return measured;
  }
}

function baselineOf(scenario: Scenario): Scenario {
  return {
    ...scenario,
    warmUpMs: Math.min(scenario.warmUpMs, MAX_BASELINE.warmUpMs),
    durationMs: Math.min(scenario.durationMs, MAX_BASELINE.durationMs),
    tenants: scenario.tenants.map((tenant) => ({
      ...tenant,
      loads: tenant.loads.filter((load) => load.quiet),
    })),
  };
}

async function emptyResults(
  testbed: Testbed,
  { scenarios, policy }: ComparisonOptions,
): Promise<Results> {
  const namespaceOf = (tenant: string): string => testbed.namespaceOf(tenant);
  const { gitVersion } = await testbed.admin.call<{ gitVersion: string }>('GET', '/version');
  return {
    version: RESULTS_VERSION,
    startedAt: new Date().toISOString(),
    complete: false,
    machine: {
      cpu: cpus()[0]?.model ?? 'unknown',
      cores: availableParallelism(),
      memoryGiB: Math.round(totalmem() / 2 ** 30),
      node: process.version,
    },
    cluster: { kind: testbed.sandbox ? 'sandbox' : 'named', version: gitVersion },
    scenarios: scenarios.map((scenario) => ({
      scenario,
      runs: [],
      policy: policy ? formatPolicy(policy.read) : formatYaml(policyOf(scenario, namespaceOf)),
      warning: policy && policyWarningOf(policy.read, scenario, namespaceOf),
    })),
  };
}
