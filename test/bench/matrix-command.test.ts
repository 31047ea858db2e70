import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { after, describe, it } from 'node:test';
import { cellsNamed, fullNameOf } from '../../bench/matrix/cell-names.ts';
import { gridCells, randomCells } from '../../bench/matrix/cells.ts';
import { TARGETS } from '../../bench/matrix/checks.ts';
import { drawHeatMap } from '../../bench/matrix/heat-map.ts';
import { LiveRunner } from '../../bench/matrix/live/live-runner.ts';
import { renderSummary } from '../../bench/matrix/summary.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { Workspace } from '../../bench/sandbox/workspace.ts';
import { startBench } from '../support/bench.ts';

const workspace = new Workspace();
after(() => workspace.close());

async function matrix(...args: string[]) {
  const bench = startBench(workspace, ['matrix', ...args]);
  return { ...bench, status: await bench.exitCode };
}

describe('names of cells', () => {
  it('expands a * to the values of the grid, and names each cell once', () => {
    assert.deepEqual(cellsNamed(['*/*/*/*/*', '2/0/0/5/get'], 'shared'), gridCells());
  });

  it('reads back the name of a random cell', () => {
    const cells = randomCells(24, 1, 'first-come');
    assert.deepEqual(cellsNamed(cells.map(fullNameOf), 'first-come'), cells);
  });

  it('says which part is wrong', () => {
    for (const [name, problem] of [
      ['64/80/0/5', /five parts/],
      ['0/80/0/5/get', /WORKERS cannot be "0"/],
      ['2.5/80/0/5/get', /WORKERS cannot be "2.5"/],
      ['2/1001/0/5/get', /ROUND-TRIP cannot be "1001"/],
      ['2/80//5/get', /JITTER cannot be ""/],
      ['2/80/0/0/get', /COST cannot be "0"/],
      ['2/80/0/5/watch', /KIND cannot be "watch"/],
      ['2/80/0/5/get/-1', /ETCD cannot be "-1"/],
    ] as const) {
      assert.throws(() => cellsNamed([name], 'shared'), problem);
    }
  });
});

describe('the report of a matrix', () => {
  const results = [0.9, 1.5, NaN].map((score, at) => ({
    cell: gridCells()[at],
    checks: [
      { target: 'burst', phase: 'get-burst', unit: 'ms', direct: 4, proxied: 9, bound: 10, score },
    ],
  }));

  it('lists each miss, worst first, and takes no score for a miss', () => {
    const summary = renderSummary(results);
    assert.match(summary, /^burst: 1 of 3 checks pass.*\n.*MISS.*write.*\n.*MISS.*list.*\n\n/);
  });

  it('crosses each miss on a small heat map', () => {
    const crosses = (svg: string) => svg.split('l6 5').length;
    const svg = drawHeatMap(results, 'title');
    assert.match(svg, /1 of 3 cells pass/);
    assert.equal(crosses(svg) - crosses(drawHeatMap([], 'title')), 2);
    assert.ok(svg.length < 50_000);
  });
});

// Side by side, since a live run mostly waits, and nothing here is about speed.
describe('evenkeel-bench matrix', { concurrency: true }, () => {
  it('checks every target on the virtual clock', async () => {
    const run = await matrix('2/20/0/50/list');
    assert.equal(run.status, 0, run.text());
    const { version, complete, clock, cells } = run.results();
    assert.deepEqual([version, complete, clock, cells.length], [1, true, 'virtual', 1]);
    for (const target of Object.keys(TARGETS)) {
      assert.match(run.text(), new RegExp(`^${target}: \\d+ of \\d+ .*\n.*2/20/0/50/list`, 'm'));
    }
    assert.match(run.file('matrix.svg'), /^<svg .*<\/svg>\n$/s);
  });

  it('runs only the chosen trials, with the idle phase that their bounds need', async () => {
    const run = await matrix('2/20/0/50/get', '--trials=far', '--discipline=first-come');
    const [{ cell, checks }] = run.results().cells;
    assert.equal(cell.discipline, 'first-come');
    assert.deepEqual(
      checks.map(({ phase, bound }) => [phase, bound > 0]),
      new Array(3).fill(['far', true]),
    );
  });

  it('refuses bad input', async () => {
    for (const [args, message] of [
      [['64/80'], /"64\/80" is not a cell/],
      [['--live'], /name some/],
      [['--trials=idle'], /Choose from light, /],
      [['--random=many'], /whole number from 0 to/],
      [['2/0/0/5/get', '--trials=far'], /name a cell that has one/],
    ] as const) {
      const run = await matrix(...args);
      assert.equal(run.status, 1);
      assert.match(run.text(), message);
    }
  });

  it('serves a live burst both ways, and leaves nothing behind', async () => {
    const run = await matrix('--live', '64/2/0/5/write', '--trials=burst');
    assert.equal(run.status, 0, run.text());
    assert.match(run.text(), /This takes about \d+ s/);
    const { clock, cells } = run.results();
    const [{ phase, direct, proxied }, ...others] = cells[0].checks;
    assert.deepEqual([clock, phase, others], ['live', 'write-burst', []]);
    assert.ok(direct > 0 && proxied > 0);
    assert.deepEqual(readdirSync(run.temporary), []);
  });

  it('serves both tenants of a live trial both ways', async () => {
    const [cell] = cellsNamed(['16/2/1/5/list'], 'shared');
    const lines: string[] = [];
    const runner = new LiveRunner(1, new AbortController().signal, (line) => lines.push(line));
    const phase = { roundTripMs: 6, hasOutsideLoad: false, settleMs: 200, measureMs: 1500 };
    const trial = {
      floodPerSecond: 100,
      hasQuietTenant: true,
      phases: [{ name: 'far', ...phase }],
    };
    const ways = await Promise.all([false, true].map((way) => runner.run(cell, trial, way)));
    for (const [{ floodWorkers, quietP99Ms }] of ways) {
      assert.ok(floodWorkers > 0 && quietP99Ms > 0, lines.join('\n'));
    }
    assert.doesNotMatch(lines.join('\n'), /failed/);
  });

  it('cleans up after Ctrl-C', async () => {
    const run = startBench(workspace, ['matrix', '--live', '2/0/0/5/get']);
    await waitUntil('a stage', () => readdirSync(run.temporary).length > 0);
    run.child.kill('SIGINT');
    assert.equal(await run.exitCode, 130);
    assert.match(run.text(), /Interrupted, and cleaned up/);
    assert.deepEqual(readdirSync(run.temporary), []);
  });
});
