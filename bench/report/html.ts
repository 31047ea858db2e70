import { escapeUTF8 as escape } from 'entities';
import type { Results, ScenarioRuns } from '../run/results.ts';
import type { Fleet, Load, Scenario } from '../scenario/scenario.ts';
import { RUN_TITLES } from '../targets/target-names.ts';
import type { Chart } from './charts.ts';
import { formatCell, formatNumber } from './format.ts';
import { summarize, targetsIn } from './summary.ts';
import { conclusionOf } from './verdict.ts';

const STYLE = `
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 900px; margin: 2em auto; padding: 0 1em }
h2 { margin: 2em 0 0; border-top: 1px solid #ccc; padding-top: 1em }
nav a { margin-right: 1em; white-space: nowrap }
.scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: right; vertical-align: top; padding: .3em .6em; border-bottom: 1px solid #e4e4e4 }
th:first-child { text-align: left; font-weight: normal }
td.evenkeel, td.fleet { background: #e9f7f2 }
small { display: block; color: #666 }
.conclusion { background: #e9f7f2; padding: .5em 1em }
.note { color: #555 }
.warning { background: #fff3cd; padding: .5em 1em }
svg { max-width: 100%; height: auto; margin-top: 1.5em }
`;

export interface Section extends ScenarioRuns {
  readonly charts: readonly Chart[];
}

/** One page with no scripts, which loads nothing else. */
export function renderHtml(results: Results, sections: readonly Section[]): string {
  const { machine, cluster } = results;
  const where =
    cluster.kind === 'sandbox' ? 'in the sandbox, on the same cores' : 'a named cluster';
  const facts =
    `${results.startedAt.slice(0, 16).replace('T', ' ')} UTC. Clients and proxies on ${machine.cores} cores ` +
    `(${machine.cpu}), ${machine.memoryGiB} GiB, Node ${machine.node}. Kubernetes ${cluster.version}, ${where}.`;
  const links = sections.map(
    ({ scenario }, at) => `<a href="#s${at}">${escape(scenario.name)}</a>`,
  );
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Evenkeel load test</title>
<style>${STYLE}</style>
<h1>Evenkeel load test</h1>
${results.complete ? '' : '<p class="warning">This test ended early, so some runs are missing.</p>'}
${sections.map(renderConclusion).join('\n')}
<p>${escape(facts)}</p>
<p class="note">Figures are medians of the repeats, with their range below. Latency runs from when a
request was due, over all its retries. ≥ marks a lower bound: the run ended while requests were still
waiting, or before the thing measured had happened.</p>
${sections.length > 1 ? `<nav>${links.join(' ')}</nav>` : ''}
${sections.map(renderSection).join('\n')}
</html>
`;
}

function renderConclusion(section: Section): string {
  const warning = section.warning ? `\n<p class="warning">${escape(section.warning)}</p>` : '';
  return `<p class="conclusion"><b>${escape(section.scenario.name)}:</b> ${escape(conclusionOf(section))}</p>${warning}`;
}

function renderSection(section: Section, at: number): string {
  const { scenario, runs, charts } = section;
  const targets = targetsIn(runs);
  const rows = summarize(section).map((row) => {
    const cells = targets.map((target) => {
      const [median, range] = formatCell(row.targets[target]);
      return `<td class="${target}">${median}${range ? `<small>${range}</small>` : ''}</td>`;
    });
    return `<tr><th scope="row">${escape(row.label)}</th>${cells.join('')}</tr>`;
  });
  const head = targets.map((target) => `<th scope="col">${RUN_TITLES[target]}</th>`);
  const repeats = Math.max(...runs.map((run) => run.repeat));
  return `<h2 id="s${at}">${escape(scenario.name)}</h2>
<p>${escape(scenario.description)}</p>
<p class="note">${escape(describe(scenario, repeats))}</p>
<div class="scroll"><table><tr><th></th>${head.join('')}</tr>
${rows.join('\n')}
</table></div>
${charts.map((chart) => chart.svg).join('\n')}
<details><summary>Evenkeel's policy</summary><pre>${escape(section.policy ?? '')}</pre></details>`;
}

function describe(scenario: Scenario, repeats: number): string {
  const seconds = (ms: number): string => `${formatNumber(ms / 1000)} s`;
  const loads = scenario.tenants.flatMap(({ name, copies, mode, loads: own }) =>
    own.map(
      (load) =>
        `${load.name} (tenant ${name}${copies > 1 ? ` × ${copies}` : ''}${mode === 'observe' ? ', observed' : ''}): ${habitOf(load)}.`,
    ),
  );
  return [
    `${repeats} × ${seconds(scenario.durationMs)}, each after ${seconds(scenario.warmUpMs)} of warm-up,`,
    `over ${scenario.protocol === 'http2' ? 'HTTP/2' : 'HTTP/1.1'} ${scenario.gzip ? 'with' : 'without'} gzip.`,
    ...(scenario.distanceMs > 0
      ? [`The API server is a round trip of ${formatNumber(scenario.distanceMs)} ms away.`]
      : []),
    ...(scenario.fleet ? [describeFleet(scenario.fleet)] : []),
    ...loads,
  ].join(' ');
}

function describeFleet({ replicas, servers, fault }: Fleet): string {
  return `Replicas: ${replicas}. API servers: ${servers}.${fault ? ` Fault: ${fault}.` : ''}`;
}

function habitOf({ mix, pace, identities, replica }: Load): string {
  const kinds = mix.map(({ kind }) => kind).join(' + ');
  const rate = pace.loop === 'open' ? `${pace.perSecond} a second` : `${pace.inFlight} in flight`;
  const who = `${identities} ${identities === 1 ? 'identity' : 'identities'}`;
  return `${kinds}, ${rate}, ${who}${replica ? `, to replica ${replica}` : ''}`;
}
