import { escapeUTF8 } from 'entities';
import { printable } from '../../util/printable.ts';
import { costliestFirst } from '../rows.ts';
import type { UsageReport } from '../tally.ts';
import { chartOf } from './chart.ts';
import { caveatsOf, conclusionOf, figure, nameOf, percent, timeOf } from './words.ts';

const ROWS_SHOWN = { tenants: 100, clients: 20, timeline: 200 };
const SOURCES = {
  history: "Evenkeel's history",
  prometheus: 'Prometheus',
  'audit-log': 'the audit log',
};

const STYLE = `
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 900px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h2 { margin: 1.8em 0 .3em }
.conclusion { font-size: 1.2em; background: #eef5fb; padding: .8em 1em }
.note { color: #555 }
.caveats { background: #fff8e1; padding: .6em 1em .6em 2em }
.scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .3em .6em; border-bottom: 1px solid #e4e4e4; min-width: 6em }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; min-width: 0 }
.legend { padding: 0 } .legend li { display: inline-block; margin-right: 1.2em }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .4em }
`;

const text = (raw: string): string => escapeUTF8(printable(raw));

type Column<Row> = readonly [title: string, cell: (row: Row) => string, style?: 'number'];

function tableOf<Row>(all: readonly Row[], shown: number, columns: readonly Column<Row>[]): string {
  const head = columns.map(
    ([title, , style = '']) => `<th scope="col" class="${style}">${title}</th>`,
  );
  const rows = all
    .slice(0, shown)
    .map(
      (row) =>
        `<tr>${columns.map(([, cell, style = '']) => `<td class="${style}">${text(cell(row))}</td>`).join('')}</tr>`,
    );
  const more =
    all.length > shown
      ? `<p class="note">These are ${shown} of ${figure(all.length)} or more.</p>`
      : '';
  return `<div class="scroll"><table><tr>${head.join('')}</tr>\n${rows.join('\n')}\n</table></div>${more}`;
}

/** One page with no scripts, which loads nothing else. */
export function usageHtml(report: UsageReport): string {
  const { tenants, clients, timeline, workSeconds: all } = report;
  const amounts: Column<
    (typeof clients)[number] | (typeof tenants)[number] | (typeof kinds)[number]
  >[] = [
    ['Share', ({ workSeconds }) => percent(workSeconds / (all || 1)), 'number'],
    ['Work, s', ({ workSeconds }) => figure(workSeconds), 'number'],
    ['Requests', ({ requests }) => figure(requests), 'number'],
    ['Refused', ({ refused }) => figure(refused), 'number'],
  ];
  const kinds = tenants
    .flatMap(({ tenant, requestKinds }) => requestKinds.map((kind) => ({ tenant, ...kind })))
    .sort(costliestFirst);
  const tenant = ['Tenant', (row: { tenant: string }) => row.tenant] as const;
  const direct: Column<(typeof tenants)[number]>[] =
    report.directWorkSeconds > 0
      ? [
          [
            'Bypassed Evenkeel',
            (row) => percent(row.directWorkSeconds / (row.workSeconds || 1)),
            'number',
          ],
        ]
      : [];
  const caveats = caveatsOf(report).map((caveat) => `<li>${text(caveat)}</li>`);
  const events = tableOf(timeline.toReversed(), ROWS_SHOWN.timeline, [
    ['From', ({ at }) => timeOf(at), 'number'],
    ['Until', ({ until }) => (until === undefined ? '' : timeOf(until)), 'number'],
    ['What happened', ({ message }) => message],
  ]);
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Who used the control plane</title>
<style>${STYLE}</style>
<h1>Who used the control plane</h1>
<p class="conclusion">${text(conclusionOf(report))}</p>
<p class="note">From ${timeOf(report.since)} to ${timeOf(report.until)} UTC, by ${text(SOURCES[report.source])}. A tenant is a team or
customer that shares the cluster. Work is the API server's time that its requests would have taken with nothing else going on, and
large requests count several times.</p>
${caveats.length > 0 ? `<ul class="caveats">${caveats.join('')}</ul>` : ''}
<h2>Use over time</h2>
<p class="note">Seconds of work in each ${figure(report.stepSeconds / 60)} min.</p>
${chartOf(report)}
<h2>Tenants</h2>
${tableOf(tenants, ROWS_SHOWN.tenants, [tenant, ...amounts, ...direct])}
<h2>The costliest clients</h2>
${tableOf(clients, ROWS_SHOWN.clients, [tenant, ['User', ({ user }) => nameOf(user)], ['Program', ({ userAgent }) => nameOf(userAgent)], ...amounts])}
<h2>The costliest kinds of request</h2>
${tableOf(kinds, ROWS_SHOWN.clients, [tenant, ['Request', ({ kind }) => nameOf(kind)], ...amounts])}
<h2>Timeline</h2>
${timeline.length > 0 ? events : '<p>No overload, brake, confinement or change of policy was recorded.</p>'}
</html>
`;
}
