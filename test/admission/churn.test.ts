import assert from 'node:assert/strict';
import { it } from 'node:test';
import { seededRandom } from '../../bench/simulator/seeded-random.ts';
import { bench, GET, LIST, LOG, REPLAY, verdictsOf, WATCH, withLimits } from './bench.ts';
import { configure, fixed, subTenant } from './model.ts';

const SEATS = 4;
/** Of a class that the churn has not taught to be slow or wide. */
const FRESH_GET = '/api/v1/namespaces/fresh/pods/p';

function tenantsWith(termsOf) {
  const tops = ['a', 'b', 'gitops', 'default'].map((name) => {
    const { limits, mode } = termsOf();
    return withLimits(name, limits, { mode, limitsPerFlow: name === 'default' });
  });
  const subsOf = (parent) =>
    ['x', 'y'].map((name) => ({
      ...subTenant(parent, name),
      mode: parent.mode,
      limits: termsOf().limits,
    }));
  return [...tops, ...subsOf(tops[0]), ...subsOf(tops[2])];
}

for (const seed of [1, 2, 3]) {
  it(`leaks nothing while requests end in any phase and tenants change or go, seed ${seed}`, () => {
    const random = seededRandom(seed);
    const pick = (choices) => choices[Math.floor(random() * choices.length)];
    const { admission, clock, ask, answer } = bench(SEATS);
    const anyTerms = () => ({
      mode: pick(['enforce', 'enforce', 'observe']),
      limits: { seats: pick([1, 3, Infinity]), queued: pick([2, 20]), watches: 3, streams: 3 },
    });
    let tenants = tenantsWith(anyTerms);
    let staying = tenants;
    const isObserved = (each) => each.mode === 'observe' && staying.includes(each);
    const all = [];
    const open = [];
    for (let step = 0; step < 3000; step++) {
      const luck = random();
      if (luck < 0.02) {
        tenants = tenantsWith(anyTerms);
        const gone = pick(tenants);
        staying = tenants.filter((each) => each !== gone && each.parent !== gone);
        configure(admission, fixed(SEATS), staying);
      } else if (luck < 0.1) clock.advance(pick([10, 300, 4000]));
      else if (luck < 0.55) {
        const payer = pick(tenants);
        const shared = tenants.filter(({ name }) => name.startsWith('gitops'));
        const hosts = !shared.includes(payer) && !payer.limitsPerFlow && random() < 0.3;
        const limitedBy = hosts ? pick(shared) : payer;
        const asked = ask(payer, pick([GET, GET, LIST, WATCH, REPLAY, LOG]), {
          flow: pick(['ann', 'bob']),
          mayUseHeadroom: true,
          limitedBy,
        });
        if (isObserved(payer) && isObserved(limitedBy))
          assert.deepEqual(asked.verdicts, ['seated']);
        all.push(asked);
        open.push(asked);
      } else if (open.length > 0) {
        const at = Math.floor(random() * open.length);
        const { permit, verdicts } = open[at];
        if (verdicts[0] === 'seated' && random() < 0.4) {
          permit.responseStarted(pick([200, 403, 500]), false);
          permit.carried(pick([100, 500_000]));
        } else {
          permit.release(
            verdicts[0] === 'seated' ? pick(['completed', 'failed', 'aborted']) : 'aborted',
          );
          open.splice(at, 1);
        }
      }
    }

    // Whatever still waits must start once the others are done, without the help of time.
    for (let running; (running = open.findIndex(({ verdicts }) => verdicts.length > 0)) >= 0;)
      open.splice(running, 1)[0].permit.release('completed');
    assert.equal(open.length, 0);
    assert.ok(all.every(({ verdicts }) => verdicts.length <= 1));
    for (const { tenant, queued, seats, parkedSeats, watches, streams } of admission.snapshots())
      assert.deepEqual([queued, seats, parkedSeats, watches, streams], [0, 0, 0, 0, 0], tenant);

    for (const mode of ['observe', 'enforce']) {
      tenants = tenantsWith(() => ({
        mode,
        limits: { seats: 1, queued: 1, watches: 9, streams: 9 },
      }));
      configure(admission, fixed(SEATS), tenants);
      for (const payer of tenants) {
        const asked = [ask(payer, FRESH_GET), ask(payer, FRESH_GET)];
        assert.deepEqual(verdictsOf(asked), ['seated', mode === 'observe' ? 'seated' : 'waiting']);
        for (const each of asked) {
          assert.equal(each.permit.wouldRefuse, undefined);
          answer(each, 100);
        }
      }
    }
    configure(admission, fixed(SEATS), []);
    assert.deepEqual(admission.snapshots(), []);
  });
}
