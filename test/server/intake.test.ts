import assert from 'node:assert/strict';
import { it } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Intake, REQUESTS_PER_TURN, SHORT_TURNS } from '../../src/server/intake.ts';

function rig() {
  const intake = new Intake();
  const started = [];
  function connect(payer) {
    const source = { payer, isReading: true, setReading: (value) => (source.isReading = value) };
    intake.sources.add(source);
    const send = (count) => {
      for (let index = 0; index < count; index++)
        intake.submit(source, () => started.push([payer, index]));
    };
    return Object.assign(source, { send });
  }
  return { connect, started };
}

it('starts a quiet request in the turn in which it comes, whatever waits', async () => {
  const { connect, started } = rig();
  const [quiet, ...storm] = [
    connect('quiet'),
    ...Array.from({ length: 200 }, () => connect('storm')),
  ];
  for (const source of storm) source.send(100);
  for (let turn = 0; turn < 20; turn++) await nextTurn();
  started.length = 0;
  storm[0].send(100);
  quiet.send(1);
  await nextTurn();
  assert.equal(started.length, REQUESTS_PER_TURN);
  assert.deepEqual(started[0], ['quiet', 0]);
});

it("keeps the order of a connection's requests, and loses none", async () => {
  const { connect, started } = rig();
  connect('storm').send(1000);
  for (let turn = 0; turn < 1000 / REQUESTS_PER_TURN; turn++) await nextTurn();
  assert.deepEqual(
    started.map(([, index]) => index),
    [...Array(1000).keys()],
  );
});

it("pauses the storm's other connections and no neighbour's, and soon reads them all again", async () => {
  const { connect } = rig();
  const quiet = connect('quiet');
  const suspects = [...Array.from({ length: 500 }, () => connect('storm')), connect(undefined)];
  const readCount = () => suspects.filter(({ isReading }) => isReading).length;
  suspects[0].send(1000);
  assert.deepEqual([quiet.isReading, readCount()], [true, 0]);
  for (let turn = 0; turn <= SHORT_TURNS; turn++) await nextTurn();
  assert.deepEqual([readCount(), suspects.at(-1).isReading], [1, true]);
  for (let turn = 0; turn < 8; turn++) await nextTurn();
  assert.equal(readCount(), suspects.length);
});
