import assert from 'node:assert/strict';
import { it } from 'node:test';
import { holdersOf } from '../../src/proxy/buffering/holders.ts';
import { MemoryBudget } from '../../src/util/memory-budget.ts';

const payerOf = (name, flow = '') => ({
  limitedBy: { name, limitsPerFlow: name === 'default' },
  flow,
});
const payer = (name, flow?) => holdersOf(payerOf(name, flow));

/** Lets the payers take a byte each in turn until none may, and gives what each got. */
function fill(budget, payers) {
  const held = payers.map(() => 0);
  while (payers.some((each) => budget.hasRoom(each, 1))) {
    payers.forEach((each, i) => {
      if (!budget.hasRoom(each, 1)) return;
      budget.take(each, 1);
      held[i]++;
    });
  }
  return held;
}

it('gives a lone tenant half, however many flows it has', () => {
  assert.deepEqual(fill(new MemoryBudget(1200), [payer('a', 'x'), payer('a', 'y')]), [300, 300]);
});

it('leaves room for a newcomer beside any number of greedy tenants', () => {
  const budget = new MemoryBudget(1200);
  assert.deepEqual(
    fill(
      budget,
      [...'abcde'].map((name) => payer(name)),
    ),
    [200, 200, 200, 200, 200],
  );
  assert.deepEqual(fill(budget, [payer('f')]), [100]);
});

it('keeps the flows of default apart, and all of them under half', () => {
  const budget = new MemoryBudget(1200);
  assert.deepEqual(fill(budget, [payer('default', 'x')]), [400]);
  assert.ok(budget.hasRoom(payer('default', 'y'), 400));
  fill(
    budget,
    Array.from({ length: 1000 }, (_, i) => payer('default', `flow-${i}`)),
  );
  assert.ok(budget.hasRoom(payer('a'), 600));
});

it("keeps sub-tenants apart, and all of them under their parent's half", () => {
  const budget = new MemoryBudget(1200);
  const sub = (i) => holdersOf({ limitedBy: { name: `a/${i}`, parent: { name: 'a' } } });
  assert.deepEqual(fill(budget, [sub(0)]), [400]);
  fill(
    budget,
    Array.from({ length: 64 }, (_, i) => sub(i)),
  );
  assert.ok(budget.hasRoom(payer('b'), 600));
});

it('counts a shared controller against its own tenant, not the one that it works for', () => {
  const budget = new MemoryBudget(1200);
  fill(budget, [payer('host')]);
  assert.ok(budget.hasRoom(holdersOf({ ...payerOf('gitops'), tenant: { name: 'host' } }), 600));
});

it('is as new once all is given back', () => {
  const budget = new MemoryBudget(1200);
  budget.take(payer('default', 'x'), 5000);
  assert.ok(!budget.hasRoom(payer('a'), 0));
  budget.giveBack(payer('default', 'x'), 5000);
  assert.deepEqual(budget, new MemoryBudget(1200));
});
