import fc from 'fast-check';
import assert from 'node:assert/strict';
import { appendFileSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { Registry } from 'prom-client';
import { excerptOf, TeamExcerpts } from '../../src/usage/history/excerpt.ts';
import { HistoryFiles } from '../../src/usage/history/files.ts';
import { History } from '../../src/usage/history/history.ts';
import { noAmounts, RowTable, sumBy } from '../../src/usage/rows.ts';
import { recordingLog, scratchFolder } from '../support/scratch.ts';

const START_MS = Date.UTC(2030, 0, 1);
const [MINUTE_MS, DAY_MS] = [60_000, 86_400_000];

function rig(folder: string, clock = { ms: START_MS }, maxBytes?) {
  const history = new History(
    new HistoryFiles(folder, recordingLog().log, maxBytes),
    () => clock.ms,
  );
  const serve = (tenant: string, user = 'ann', workSeatMs = 1000) =>
    history.charge(
      {
        payer: { tenant: { name: tenant }, user },
        userAgent: 'tool',
        info: { verb: 'get', path: '/api' },
      },
      1,
      0,
      { workSeatMs },
    );
  const pass = (ms: number) => ((clock.ms += ms), history.stop());
  async function read(fromMs = START_MS) {
    const query = new URLSearchParams({
      since: new Date(fromMs).toISOString(),
      until: new Date(fromMs + DAY_MS).toISOString(),
    });
    const { steps, covered, ...rest } = await excerptOf(history, query);
    const totals = sumBy(
      steps.flatMap(({ rows }) => rows),
      'tenant',
    ).map(({ tenant, requests }) => `${tenant} ${requests}`);
    return {
      totals,
      minutes: covered.map((span) => span.map((ms) => (ms - START_MS) / MINUTE_MS)),
      ...rest,
    };
  }
  return { history, clock, serve, pass, read };
}

it('survives a restart, and after a kill lacks only the open minute, which shows as a gap', async (t) => {
  const { path } = scratchFolder(t);
  const first = rig(path);
  first.serve('a');
  await first.pass(MINUTE_MS);
  first.serve('lost');
  appendFileSync(join(path, readdirSync(path)[0]), '\n{"version":1,"sinceMs":18');
  first.clock.ms += 2 * MINUTE_MS;

  const second = rig(path, first.clock);
  second.serve('a');
  await second.pass(MINUTE_MS);
  second.serve('open');
  const { totals, minutes } = await second.read();
  assert.deepEqual(
    [totals, minutes],
    [
      ['a 2', 'open 1'],
      [
        [0, 1],
        [3, 4],
      ],
    ],
  );
});

it('reads the stored format of version 1', async (t) => {
  const { path, write } = scratchFolder(t);
  write(
    '2030-01-01T00.v1.jsonl',
    `{"version":1,"sinceMs":${START_MS},"untilMs":${START_MS + MINUTE_MS},"names":["a","ann","tool","list pods"],"rows":[[0,1,2,3,7,1,2500000,500000]],"events":[]}`,
  );
  const periods = [];
  for await (const period of new HistoryFiles(path, recordingLog().log).read([0, Infinity]))
    periods.push(period);
  assert.deepEqual(periods[0].rows, [
    {
      tenant: 'a',
      user: 'ann',
      userAgent: 'tool',
      kind: 'list pods',
      requests: 7,
      refused: 1,
      workSeconds: 2.5,
      directWorkSeconds: 0.5,
    },
  ]);
});

it("keeps a week or its size, and nobody else's files are touched", async (t) => {
  for (const [maxBytes, days] of [
    [undefined, 7],
    [300, 3],
  ]) {
    const { path, write } = scratchFolder(t);
    write('notes.txt', 'mine');
    const { serve, pass } = rig(path, undefined, maxBytes);
    for (let day = 0; day < 10; day++) await (serve('a'), pass(DAY_MS));
    const names = readdirSync(path).sort();
    assert.deepEqual(
      [names.length - 1, names.at(-2), names.at(-1)],
      [days, '2030-01-10T00.v1.jsonl', 'notes.txt'],
    );
  }
});

it('goes on with no disk, and says so', async (t) => {
  const { serve, pass, read } = rig(join(scratchFolder(t).write('file', ''), 'below'));
  serve('lost');
  await pass(MINUTE_MS);
  serve('open');
  const { totals, problem } = await read();
  assert.deepEqual(totals, ['open 1']);
  assert.match(problem, /cannot keep the history/);
});

it('tells one overload of several minutes, with its cause, and no burst', async (t) => {
  const { history, clock, serve, pass, read } = rig(scratchFolder(t).path);
  for (let second = 1; second <= 300; second++) {
    const isOverloaded = (second > 50 && second <= 130) || second === 280;
    serve('quiet', 'ann', 10);
    if (isOverloaded) serve('noisy', 'robot');
    clock.ms += 1000;
    history.tick(isOverloaded);
    if (second % 60 === 0) await pass(0);
  }
  const [overload, ...more] = (await read()).events;
  assert.deepEqual(
    [overload.atMs - START_MS, overload.untilMs - START_MS, overload.tenant, more],
    [50_000, 130_000, 'noisy', []],
  );
  assert.match(overload.message, /most of all "robot" with "get \/api"/);
});

it("bounds its rows, and keeps each tenant's total and the heavy user", () => {
  const names = fc.array(fc.tuple(fc.nat(2), fc.nat(500), fc.nat(50)), {
    minLength: 300,
    maxLength: 600,
  });
  const holds = (all) => {
    const table = new RowTable(40);
    const rowOf = (tenant, user, kind, workSeconds) => ({
      ...noAmounts(),
      tenant,
      user,
      userAgent: '',
      kind,
      requests: 1,
      workSeconds,
    });
    const rows = all.flatMap(([tenant, user, kind], at) => [
      rowOf(`${tenant}`, `${user}`, `${kind}`, 1),
      ...(at === 150 ? [rowOf('0', 'heavy', '', 1000)] : []),
    ]);
    for (const row of rows) table.add(row);
    const kept = [...table.rows()];
    const totalsOf = (some) =>
      new Map(sumBy(some, 'tenant').map(({ tenant, ...sum }) => [tenant, sum]));
    assert.deepEqual(totalsOf(kept), totalsOf(rows));
    assert.ok(
      kept.length <= 50 &&
        kept.some(({ user, workSeconds }) => user === 'heavy' && workSeconds === 1000),
    );
  };
  fc.assert(fc.property(names, holds), { seed: 14, numRuns: 10 });
});

it('exports at most 100 users, from 0, and lets a costlier one in', async (t) => {
  const { history, serve, pass } = rig(scratchFolder(t).path);
  const registry = new Registry();
  history.userSeries.register(registry, () => true);
  const scrape = async () =>
    (await registry.metrics()).split('\n').filter((line) => line.startsWith('evenkeel_user_work'));
  for (let user = 0; user < 500; user++) serve('a', `user-${user}`);
  await pass(MINUTE_MS);
  serve('a', 'heavy', 9000);
  for (const value of [0, 9]) {
    const series = await scrape();
    assert.equal(series.length, 100);
    assert.ok(
      series.includes(`evenkeel_user_work_seconds_total{tenant="a",user="heavy"} ${value}`),
    );
  }
});

it('keeps a minute of long names to its part of the week', async (t) => {
  const folder = scratchFolder(t).path;
  const { serve, pass, read } = rig(folder);
  for (let user = 0; user < 900; user++) serve('a', `${user}`.padEnd(200, 'x'));
  await pass(MINUTE_MS);
  assert.ok(statSync(join(folder, readdirSync(folder)[0])).size * 7 * 24 * 60 < 257 * 2 ** 20);
  assert.deepEqual((await read()).totals, ['a 900']);
});

it('keeps places for teams however many strangers read, and names no operator', async (t) => {
  const { history } = rig(scratchFolder(t).path);
  history.note({
    reason: 'BrakeSet',
    tenant: 'a',
    message: 'olga set the brake b-1: in the namespace b',
  });
  const [since, until] = [START_MS, START_MS + DAY_MS].map((ms) => new Date(ms).toISOString());
  const excerpts = new TeamExcerpts(history);
  const read = (party, isTeam) =>
    excerpts.read(new URLSearchParams({ since, until }), { party, isTeam, isOwn: () => true });
  const strangers = Promise.allSettled(Array.from({ length: 20 }, (_, at) => read(`${at}`, false)));
  const alive = setInterval(() => undefined, 1000);
  t.after(() => clearInterval(alive));
  assert.equal((await read('a', true)).events[0].message, 'An operator set the brake b-1.');
  assert.equal((await strangers).filter(({ status }) => status === 'fulfilled').length, 2);
});
