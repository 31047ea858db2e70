import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, describe, it } from 'node:test';
import { builtPath } from '../../bench/sandbox/package-paths.ts';

describe('evenkeel-bench simulate', () => {
  const folder = mkdtempSync(join(tmpdir(), 'evenkeel-simulate-'));
  after(() => rmSync(folder, { recursive: true }));
  const simulate = (...args) =>
    spawnSync(process.execPath, [builtPath('bench/cli/main.js'), 'simulate', ...args], {
      encoding: 'utf8',
    });
  const write = (name, text) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };

  it('shows what a policy does to the shares, the same in every run', () => {
    const load = (name) =>
      `{name: ${name}, loads: [{name: ${name}, requests: list, inFlight: 20}]}`;
    const scenario = write('two.yaml', `version: 1\ntenants: [${load('a')}, ${load('b')}]`);
    const policy = write(
      'policy.yaml',
      'version: 1\ntenants: [{name: gold, shares: 90, namespaces: [a]}]',
    );
    const { stdout } = simulate(scenario, '--policy', policy, '--json');
    const { unmanaged, evenkeel } = JSON.parse(stdout);
    assert.deepEqual(
      evenkeel.map(({ payers }) => payers),
      [['gold'], ['default']],
    );
    assert.ok(Math.abs(unmanaged[0].cpuPercent - 50) < 2, stdout);
    assert.ok(Math.abs(evenkeel[0].cpuPercent - 90) < 2, stdout);
    assert.equal(simulate(scenario, '--policy', policy, '--json').stdout, stdout);
  });

  it('prints a table for a shipped scenario', () => {
    assert.match(simulate('list-flood').stdout, /quiet +│ Evenkeel +│ quiet +│ +50 /);
  });

  it('names the line of a fault in the policy', () => {
    const { status, stderr } = simulate(
      'list-flood',
      '--policy',
      write('bad.yaml', 'version: 1\nseat: 4'),
    );
    assert.equal(status, 1);
    assert.match(stderr, /bad\.yaml:2.*seats/);
  });
});
