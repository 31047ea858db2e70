import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { scratchFolder } from '../support/scratch.ts';
import { assertKeepsKeys, assertKeepsValues, fixture, fixturePath } from './compare.ts';
import { run } from './programs.ts';

const SCENARIOS = ['scenario.yaml', 'fleet-scenario.yaml'].map(fixturePath);

it('simulates a released scenario, and prints the released keys', async () => {
  const flags = ['--json', '--duration=2s', '--warm-up=0s'];
  const today = JSON.parse(await run('evenkeel-bench', 'simulate', SCENARIOS[0], ...flags));
  const released = fixture('simulate.json');
  assertKeepsKeys(today, released);
  assertKeepsValues(today, { version: released.version });
});

it('runs the released scenarios as they were meant, and writes the released keys', async (t) => {
  const { path } = scratchFolder(t);
  const flags = ['--targets=evenkeel', '--repeats=1', '--priming=0s', '--reuse-server'];
  await run('evenkeel-bench', 'run', ...SCENARIOS, ...flags, `--output=${path}`);
  const today = JSON.parse(readFileSync(join(path, 'results.json'), 'utf8'));
  const released = fixture('results.json');
  assertKeepsKeys(today, released);
  assertKeepsValues(today, {
    version: released.version,
    scenarios: released.scenarios.map(({ scenario, runs, summary }) => ({
      scenario,
      runs: runs.map(({ target }) => ({ target })),
      summary: summary.map(({ id }) => ({ id })),
    })),
  });
});
