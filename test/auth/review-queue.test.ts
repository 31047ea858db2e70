import assert from 'node:assert/strict';
import { it } from 'node:test';
import { setImmediate as settle } from 'node:timers/promises';
import {
  DENIAL_PAUSE_MS,
  MAX_REVIEW_WAIT_MS,
  MAX_RUNNING_REVIEWS,
  MAX_WAITING_REVIEWS,
  ReviewQueue,
} from '../../src/auth/review/review-queue.ts';

const sourceAt = (address, isSuspect = false) => ({ address, isSuspect });

/** A queue whose slots are all taken; `finishOne` frees one and gives the review that got it. */
function busyQueue(t) {
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const queue = new ReviewQueue();
  const [started, shed, answers] = [[], [], []];
  function submit(source, label, count = 1) {
    const review = () => new Promise((answer) => (started.push(label), answers.push(answer)));
    for (let index = 0; index < count; index++) {
      void queue.run(source, review).then((answer) => answer ?? shed.push(label));
    }
  }
  async function finishOne(kind = 'granted') {
    // The newest, so that no source is held back by the slots that it has.
    answers[kind === 'denied' ? 'shift' : 'pop']()({ kind });
    await settle();
    return started.shift();
  }
  async function nextTurns(count) {
    const turns = [];
    while (turns.length < count) turns.push(await finishOne());
    return turns.join(' ');
  }
  const first = sourceAt('first');
  submit(first, 'first');
  for (let slot = 1; slot < MAX_RUNNING_REVIEWS; slot++) submit(sourceAt('first'), 'first');
  assert.equal(started.splice(0).length, MAX_RUNNING_REVIEWS);
  return { first, submit, finishOne, nextTurns, started, shed };
}

it('gives turns to addresses, then to their connections', async (t) => {
  const { submit, nextTurns } = busyQueue(t);
  submit(sourceAt('a'), 'a1', 5);
  submit(sourceAt('a'), 'a2', 5);
  submit(sourceAt('b'), 'b', 3);
  assert.equal(await nextTurns(8), 'a1 b a2 b a1 b a2 a1');
});

it('serves a connection with a rejected token after its neighbours', async (t) => {
  const { submit, nextTurns } = busyQueue(t);
  submit(sourceAt('a', true), 'flood', 5);
  submit(sourceAt('a'), 'fresh', 3);
  assert.equal(await nextTurns(4), 'fresh fresh fresh flood');
});

it('holds the slot of a denied review, and marks its source', async (t) => {
  const { first, submit, finishOne, started } = busyQueue(t);
  submit(sourceAt('a'), 'next');
  assert.equal(await finishOne('denied'), undefined);
  assert.ok(first.isSuspect);
  t.mock.timers.tick(DENIAL_PAUSE_MS);
  await settle();
  assert.deepEqual(started, ['next']);
});

it('sheds the flood on overflow, not those who come after it', async (t) => {
  const { submit, shed } = busyQueue(t);
  submit(sourceAt('a'), 'flood', MAX_WAITING_REVIEWS);
  submit(sourceAt('a'), 'neighbour', 200);
  submit(sourceAt('b'), 'stranger', 200);
  await settle();
  assert.deepEqual(shed, Array(400).fill('flood'));
});

it('sheds what has waited too long, and loses no slot', async (t) => {
  const { submit, finishOne, started, shed } = busyQueue(t);
  submit(sourceAt('a'), 'late', 3);
  t.mock.timers.tick(MAX_REVIEW_WAIT_MS);
  for (let slot = 0; slot < MAX_RUNNING_REVIEWS; slot++) assert.equal(await finishOne(), undefined);
  assert.deepEqual(shed, ['late', 'late', 'late']);
  for (let count = 0; count <= MAX_RUNNING_REVIEWS; count++) submit(sourceAt('a'), 'again');
  assert.equal(started.length, MAX_RUNNING_REVIEWS);
});

it('keeps a slot for a newcomer while made-up tokens hold all that they can', async (t) => {
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const queue = new ReviewQueue();
  for (const source of Array.from({ length: 4 }, () => sourceAt('a')))
    for (let count = 0; count < 300; count++)
      void queue.run(source, async () => ({ kind: 'denied' }));
  await settle();
  assert.deepEqual(await queue.run(sourceAt('b'), async () => ({ kind: 'granted' })), {
    kind: 'granted',
  });
});
