import assert from 'node:assert/strict';
import { it } from 'node:test';
import { nameOf, randomCells } from '../../bench/matrix/cells.ts';
import { checkCell } from '../../bench/matrix/checks.ts';
import { VIRTUAL_PRECISION, VirtualRunner } from '../../bench/matrix/virtual-runner.ts';
import { POLICY } from '../../bench/matrix/workload.ts';
import { readPolicy } from '../support/read-policy.ts';

const runner = new VirtualRunner(readPolicy(JSON.stringify(POLICY)).policy, 1);
const precision = { ...VIRTUAL_PRECISION, maxMs: 40_000 };

const cell = (workers, roundTripMs, jitterMs, cost, kind) => ({
  ...{ workers, roundTripMs, jitterMs, cost, kind },
  ...{ discipline: 'shared', etcdMs: 0 },
});

/** The requests that were let in beside outside load take a small server over 5 s to finish. */
const cannotBeMet = ({ workers, cost }, { phase, target }) =>
  workers === 2 && cost !== 5 && phase === 'outside-ended' && target === 'quiet-latency';

/** Live, the proxy's own CPU and latency decide these, and the model has neither. */
const isLeftToLiveRuns = ({ roundTripMs }, { target }) =>
  target === 'spare-latency' || (target === 'burst' && roundTripMs < 80);

for (const each of [
  cell(64, 80, 0, 5, 'get'),
  cell(64, 20, 20, 5, 'get'),
  cell(64, 20, 0, 'tail', 'get'),
  cell(64, 0, 0, 'tail', 'list'),
  cell(64, 80, 0, 500, 'write'),
  cell(16, 0, 0, 50, 'list'),
  cell(16, 20, 0, 50, 'write'),
  cell(16, 80, 20, 5, 'list'),
  cell(2, 0, 0, 5, 'get'),
  cell(2, 20, 0, 'tail', 'get'),
  cell(2, 80, 20, 50, 'write'),
  ...randomCells(6, 1),
]) {
  it(`meets the matrix’s targets in ${nameOf(each)}`, async () => {
    const { checks } = await checkCell(each, runner, precision);
    const held = checks.filter((one) => !cannotBeMet(each, one) && !isLeftToLiveRuns(each, one));
    assert.ok(held.length >= 8);
    assert.deepEqual(
      held.filter(({ score }) => !(score <= 1)),
      [],
    );
  });
}
