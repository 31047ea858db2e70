import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { readScenario } from '../../bench/scenario/read-scenario.ts';
import { simulateScenario } from '../../bench/simulator/simulate-scenario.ts';
import { readPolicy } from '../support/read-policy.ts';
import { assertShares, atLeast } from './model.ts';

describe('a simulated scenario', () => {
  const scenario = { ...readScenario('unequal-shares-list'), warmUpMs: 5000, durationMs: 30_000 };
  const [first, second] = scenario.tenants.map(({ name }) => name);
  const simulate = (keys) => {
    const { policy, faults } = readPolicy(`version: 1\n${keys}`);
    assert.ifError(faults);
    return simulateScenario({ scenario, policy, isProxied: true, cores: 2, seed: 1 });
  };
  const rateLimits = 'rateLimits: [{per: server, userAgents: [evenkeel-bench], qps: 5, burst: 5}]';

  it('follows the shares of sub-tenants', () => {
    const results = simulate(`tenants:
      - name: team
        namespaces: [${first}, ${second}]
        tenants:
          - {name: a, shares: 1, namespaces: [${first}]}
          - {name: b, shares: 4, namespaces: [${second}]}`);
    assert.deepEqual(
      results.map(({ payers }) => payers),
      [['team/a'], ['team/b']],
    );
    assertShares(
      results.map(({ cpuPercent }) => cpuPercent),
      [0.2, 0.8],
    );
  });

  it('discovers tenants', () => {
    const results = simulate('discover: [{namespacePattern: "{tenant}"}]');
    assert.deepEqual(
      results.map(({ payers }) => payers),
      [[first], [second]],
    );
  });

  it('keeps to a rate limit', () => {
    const [a, b] = simulate(rateLimits);
    assert.equal(Math.round(a.perSecond + b.perSecond), 5);
  });

  it('only counts rejections in observe mode', () => {
    const [a, b] = simulate(`mode: observe\n${rateLimits}`);
    assert.equal(a.refused + b.refused, 0);
    atLeast(a.wouldRefuse + b.wouldRefuse, 500);
  });
});
