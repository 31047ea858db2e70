import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { EstimateCache } from '../../../src/admission/cost/estimate-cache.ts';
import { parseRequest } from '../../../src/kube/request/parse-request.ts';
import { HEAVY_WIDTH } from '../../../src/scheduler/seats.ts';
import { payer, tenant } from '../model.ts';

const MAPS = '/api/v1/namespaces/a/configmaps';
const [SMALL, LARGE] = [2000, 1_000_000];

const classIn = (table, target) =>
  table.estimateFor(payer(tenant('a')), parseRequest('GET', target));

describe('selectors', () => {
  function shareAClass(...queries) {
    const table = new EstimateCache();
    const classes = queries.map((query) => classIn(table, `${MAPS}?${new URLSearchParams(query)}`));
    return new Set(classes).size === 1;
  }
  const labels = (...selectors) => selectors.map((labelSelector) => ({ labelSelector }));
  const longSet = (count) => Array.from({ length: count }, (_, i) => `value-${i}`).join(',');

  it('make no new class with their values', () => {
    for (const selectors of [
      ['app=a,tier!=b', 'app=c,tier!=d'],
      ['app in (a)', 'app in (b, c)', 'app in ()', `app in (${longSet(5000)})`],
      ['app notin (a,b),tier=c', 'app notin (d),tier=e', `app notin (${longSet(200)}),tier=f`],
      ['app=a,tier in (b),zone in (c)', 'app=d,tier in (e,f),zone in (g,h)'],
    ])
      assert.ok(shareAClass(...labels(...selectors)), selectors[0]);
  });

  it('make one with their keys and operators', () => {
    for (const selectors of [
      ['app in (a)', 'tier in (a)'],
      ['app in (a)', 'app notin (a)'],
      ['app', 'app=a'],
      [`app in (${longSet(200)}),tier`, `app in (${longSet(200)}),zone`],
    ])
      assert.ok(!shareAClass(...labels(...selectors)), selectors[0]);
    const labelSelector = `app in (${longSet(5000)})`;
    assert.ok(!shareAClass({ labelSelector }, { labelSelector, fieldSelector: 'type=a' }));
  });
});

describe('the width of the next request', () => {
  function widthsAfter(target, sizes) {
    const estimate = classIn(new EstimateCache(), target);
    return sizes.map((bytes) => {
      estimate.learn({ bytes, workMs: 1, slowdown: 1, firstByteMs: 1, wasAlone: true });
      return estimate.widthUnder(100);
    });
  }

  it('stays 1 after one GET of a large object, be it the first', () => {
    assert.deepEqual(widthsAfter(`${MAPS}/x`, [SMALL, LARGE, SMALL, SMALL]), [1, 1, 1, 1]);
    assert.deepEqual(widthsAfter(`${MAPS}/x`, [LARGE, SMALL, SMALL]), [1, 1, 1]);
  });

  it('stays 1 after one such GET that was given up', () => {
    const estimate = classIn(new EstimateCache(), `${MAPS}/x`);
    estimate.learnAtLeast(LARGE, 1);
    assert.equal(estimate.width, 1);
    estimate.learnAtLeast(LARGE, 1);
    assert.equal(estimate.width, HEAVY_WIDTH);
  });

  it('is heavy while large objects keep coming, even between small ones, and no longer', () => {
    assert.deepEqual(widthsAfter(`${MAPS}/x`, [LARGE, LARGE, SMALL, SMALL]), [1, 8, 7, 1]);
    const byTurns = Array.from({ length: 20 }, (_, i) => (i % 2 ? SMALL : LARGE));
    assert.ok(
      widthsAfter(`${MAPS}/x`, byTurns)
        .slice(2)
        .every((width) => width > 1),
    );
  });

  it('is heavy after one large LIST', () => {
    assert.deepEqual(widthsAfter(MAPS, [SMALL, SMALL, LARGE]), [1, 1, HEAVY_WIDTH]);
  });
});
