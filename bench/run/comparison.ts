import { availableParallelism, cpus, totalmem } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { LoadProcess } from '../load/load-process.ts';
import type { LoadPlan } from '../load/plan.ts';
import { loadsOf, type Scenario } from '../scenario/scenario.ts';
import { type Fixture, Fixtures } from '../testbed/fixtures.ts';
import { ServerKeeper } from '../testbed/server-keeper.ts';
import { RUN_TITLES, serverFlagsFor, type TargetName } from '../testbed/target-names.ts';
import { startTarget } from '../testbed/targets.ts';
import type { Testbed } from '../testbed/testbed.ts';
import { startWebhook } from '../testbed/webhook.ts';
import { type Clients, measure } from './measure.ts';
import { Progress } from './progress.ts';
import { type Results, RESULTS_VERSION, type Run } from './results.ts';
import { schedule, type Step } from './schedule.ts';

/** A named cluster's backlog cannot be seen, so it gets a fixed rest between runs. */
const REST_MS = 2000;
const MAX_BASELINE = { warmUpMs: 500, durationMs: 5000 };

export interface ComparisonOptions {
  readonly scenarios: readonly Scenario[];
  readonly targets: readonly TargetName[];
  readonly repeats: number;
  readonly policyFlags?: readonly string[];
  /** Saves restarts, at the price of the server's memory figure in runs that follow a heavy one. */
  readonly reuseServer?: boolean;
  readonly signal: AbortSignal;
  /** Called after every run, with all that is known so far. */
  readonly onResults: (results: Results) => void;
}

/** Runs scenarios against targets on one testbed. */
export class Comparison {
  readonly #testbed: Testbed;
  readonly #options: ComparisonOptions;
  readonly #keeper: ServerKeeper | undefined;
  readonly #clients: Clients;
  readonly #progress = new Progress();
  /** Scenarios with the same quiet clients share one baseline in each repeat. */
  readonly #baselines = new Map<string, Run>();

  constructor(testbed: Testbed, options: ComparisonOptions) {
    const { sandbox, workspace } = testbed;
    this.#testbed = testbed;
    this.#options = options;
    this.#keeper = sandbox && new ServerKeeper(sandbox, options.reuseServer ?? false);
    this.#clients = { quiet: new LoadProcess(workspace), flood: new LoadProcess(workspace) };
  }

  async run(): Promise<Results> {
    const { scenarios, targets, repeats, signal, onResults } = this.#options;
    const results = await emptyResults(this.#testbed, scenarios);
    this.#progress.say('Making tenants and objects.');
    const maker = new Fixtures(this.#testbed, signal);
    const fixtures: Fixture[] = [];
    for (const scenario of scenarios) fixtures.push(await maker.prepare(scenario));

    const steps = schedule(scenarios, targets, repeats);
    for (const [at, step] of steps.entries()) {
      const index = scenarios.indexOf(step.scenario);
      const label = `${step.scenario.name}, repeat ${step.repeat}: ${RUN_TITLES[step.target]}`;
      this.#progress.begin(`[${at + 1}/${steps.length}] ${label}`);
      const run = await this.#runOrRecall(step, fixtures[index] as Fixture);
      this.#progress.end(step.scenario, run);
      results.scenarios[index]?.runs.push(run);
      results.complete = at === steps.length - 1;
      onResults(results);
    }
    return results;
  }

  /** A sandbox whose etcd was slowed last is of no use after this. */
  async close(): Promise<void> {
    this.#progress.stop();
    await Promise.all([this.#clients.quiet.end(), this.#clients.flood.end()]);
    this.#keeper?.close();
  }

  async #runOrRecall(step: Step, fixture: Fixture): Promise<Run> {
    if (step.target !== 'idle') return this.#runOnce(step, fixture);
    const { objects, protocol, gzip, etcdDelayMs } = step.scenario;
    const loads = loadsOf(step.scenario).filter((load) => load.quiet);
    const copies = loads.map((load) => fixture.tokens.get(load.name)?.length);
    const key = JSON.stringify([step.repeat, loads, copies, objects, protocol, gzip, etcdDelayMs]);
    const run = this.#baselines.get(key) ?? (await this.#runOnce(step, fixture));
    this.#baselines.set(key, run);
    return run;
  }

  async #runOnce({ scenario, target: name, repeat }: Step, fixture: Fixture): Promise<Run> {
    const testbed = this.#testbed;
    const { signal, policyFlags } = this.#options;
    const isBaseline = name === 'idle';
    await (this.#keeper?.prepare(serverFlagsFor(name), scenario.etcdDelayMs) ?? sleep(REST_MS));
    signal.throwIfAborted();
    const serverPid = this.#keeper?.hasLargeHeap() ? undefined : testbed.sandbox?.serverPid();

    const needs = { testbed, scenario, fixture, policyFlags, signal };
    const target = await startTarget(isBaseline ? 'direct' : name, needs);
    const stopWebhook =
      fixture.webhookToken === undefined
        ? undefined
        : await startWebhook(testbed, fixture, target.route, scenario.webhookDelayMs);
    const loads = loadsOf(scenario)
      .filter((load) => load.quiet || !isBaseline)
      .map((load): LoadPlan => ({
        load,
        route: load.bypass ? testbed.server : target.route,
        tokens: fixture.tokens.get(load.name) ?? [],
      }));
    const most = isBaseline ? MAX_BASELINE : scenario;
    const measured = await measure({
      plan: {
        warmUpMs: Math.min(scenario.warmUpMs, most.warmUpMs),
        durationMs: Math.min(scenario.durationMs, most.durationMs),
        protocol: scenario.protocol,
        gzip: scenario.gzip,
        objects: fixture.objects,
        loads,
      },
      clients: this.#clients,
      target,
      serverPid,
      signal,
      onProgress: (fraction) => this.#progress.update(fraction),
    });
    // After an error or an interruption, closing the testbed removes these.
    await stopWebhook?.();
    await target.stop();
    return { target: name, repeat, ...measured };
  }
}

async function emptyResults(testbed: Testbed, scenarios: readonly Scenario[]): Promise<Results> {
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
    scenarios: scenarios.map((scenario) => ({ scenario, runs: [] })),
  };
}
