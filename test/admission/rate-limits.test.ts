import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { matcherOf } from '../../src/admission/rate-limit/request-match.ts';
import { parseRequest } from '../../src/kube/request/parse-request.ts';
import { bench, GET, verdictsOf } from './bench.ts';
import { configure, fixed, rateLimit, subTenant, tenant } from './model.ts';

const limited = (name, limit, rest = {}) =>
  tenant(name, 10, { rateLimits: [rateLimit(limit)], ...rest });
const podIn = (namespace) => `/api/v1/namespaces/${namespace}/pods/p`;
/** A letter for each request: `y` if it was let through. */
const passes = (asked) =>
  verdictsOf(asked)
    .map((verdict) => ({ seated: 'y', 'rate-limit': 'n' })[verdict])
    .join('');

function limitedOverall(limit) {
  const at = bench(1000);
  configure(at.admission, fixed(1000), [], [rateLimit(limit)]);
  return at;
}

describe('a rate limit', () => {
  it('lets its burst through, then its rate, and saves up no more than its burst', () => {
    const { askMany, clock } = bench(1000);
    const a = limited('a', { qps: 2, burst: 3 });
    assert.equal(passes(askMany(5, a, GET)), 'yyynn');
    clock.advance(1000);
    assert.equal(passes(askMany(3, a, GET)), 'yyn');
    clock.advance(60_000);
    assert.equal(passes(askMany(4, a, GET)), 'yyyn');
  });

  it('names itself, and a jittered time after which there is a token', () => {
    const { ask, askMany, clock } = bench(1000);
    const a = limited('a', { qps: 0.1, verbs: ['get'], apiGroups: [''] });
    ask(a, GET);
    clock.advance(2500);
    const rejections = askMany(50, a, GET).map(({ rejection }) => rejection);
    const seconds = new Set(rejections.map(({ retryAfterSeconds }) => retryAfterSeconds));
    assert.deepEqual(seconds, new Set([8, 9, 10]));
    assert.match(
      rejections[0].message,
      /tenant "a".*rateLimits: verbs \[get\], apiGroups \[""\], qps 0.1, burst 1, per tenant\)/,
    );
    clock.advance(8000);
    assert.equal(passes([ask(a, GET)]), 'y');
  });

  for (const [per, expected] of [
    ['tenant', 'ynnny'],
    ['user', 'ynyny'],
    ['namespace', 'ynnyy'],
    ['server', 'ynnnn'],
  ]) {
    it(`over all tenants keeps a bucket for each ${per}`, () => {
      const { ask } = limitedOverall({ per });
      const [a, b] = [tenant('a'), tenant('b')];
      const asked = [
        [a, 'ann', 'x'],
        [a, 'ann', 'x'],
        [a, 'abe', 'x'],
        [a, 'ann', 'y'],
        [b, 'bob', 'z'],
      ].map(([payer, flow, namespace]) => ask(payer, podIn(namespace), { flow }));
      assert.equal(passes(asked), expected);
    });
  }

  it('keeps tenants apart that have the same rule, and those that ask outside any namespace', () => {
    const { ask } = limitedOverall({ per: 'namespace', resources: ['nodes'] });
    const rateLimits = [rateLimit({ per: 'user', resources: ['pods'] })];
    const tenants = ['a', 'b', 'a'].map((name) => tenant(name, 10, { rateLimits }));
    for (const target of [GET, '/api/v1/nodes/n'])
      assert.equal(passes(tenants.map((payer) => ask(payer, target))), 'yyn');
  });

  it('takes no token for a request that another limit refuses, and counts once if written twice', () => {
    const { ask, askMany } = bench(1000);
    const rateLimits = [{ burst: 3 }, { burst: 3 }, { per: 'user' }].map(rateLimit);
    const a = tenant('a', 10, { rateLimits });
    const asked = [...askMany(4, a, GET), ...[...'xyz'].map((flow) => ask(a, GET, { flow }))];
    assert.equal(passes(asked), 'ynnnyyn');
  });

  it('binds sub-tenants together, and a shared tenant wherever it works', () => {
    const { ask } = limitedOverall({ resources: ['nodes'] });
    const team = limited('team', { resources: ['pods'] });
    const subs = ['x', 'y'].map((name) => subTenant(team, name));
    for (const target of [GET, '/api/v1/nodes/n'])
      assert.equal(passes(subs.map((sub) => ask(sub, target))), 'yn');
    const limitedBy = limited('gitops', {});
    assert.equal(passes([team, tenant('b')].map((host) => ask(host, GET, { limitedBy }))), 'yn');
  });

  it('binds an exempt tenant only if it is its own', () => {
    const { askMany } = limitedOverall({ per: 'server' });
    assert.equal(
      passes(askMany(4, limited('on-call', { burst: 3 }, { exempt: true }), GET)),
      'yyyn',
    );
  });

  it('holds for each flow of `default`, under a ceiling for all', () => {
    const { ask } = limitedOverall({});
    const strangers = tenant('default', 10, { limitsPerFlow: true });
    assert.equal(passes([...'aabcde'].map((flow) => ask(strangers, GET, { flow }))), 'ynyyyn');
  });

  for (const per of ['namespace', 'server']) {
    it(`for each ${per} is not drained by a caller whom the server forbids`, () => {
      const { ask, askMany, answer } = limitedOverall({ per, burst: 3 });
      const [owner, stranger] = [tenant('owner'), tenant('stranger')];
      answer(ask(stranger, GET), 100, 403);
      const probing = askMany(3, stranger, GET);
      assert.equal(passes(probing), 'yyn');
      answer(probing[0], 100, 403);
      assert.equal(passes(askMany(2, owner, GET)), 'yy');
      // What it is allowed does count.
      answer(probing[1], 100, 200);
      assert.equal(passes([ask(owner, GET)]), 'n');
    });
  }

  for (const ending of ['an abort', 400, 429, 504]) {
    it(`for each namespace is not drained by requests that end in ${ending}, unlike the server’s`, () => {
      const ownerPassesUnder = (per) => {
        const { ask, askMany, answer } = limitedOverall({ per, burst: 2 });
        for (const asked of askMany(2, tenant('stranger'), GET)) {
          if (ending === 'an abort') asked.permit.release('aborted');
          else answer(asked, 100, ending);
        }
        assert.equal(passes([ask(tenant('stranger'), GET)]), 'n');
        return passes(askMany(3, tenant('owner'), GET));
      };
      assert.deepEqual(['namespace', 'server'].map(ownerPassesUnder), ['yyn', 'nnn']);
    });
  }

  it('keeps its buckets through a new policy, unless it has changed', () => {
    const { ask, admission } = limitedOverall({});
    const passesUnder = (limit) => {
      configure(admission, fixed(1000), [], [rateLimit(limit)]);
      return passes([ask(tenant('a'), GET)]);
    };
    assert.deepEqual([{}, {}, { qps: 2 }].map(passesUnder), ['y', 'n', 'y']);
  });

  it('forgets old buckets past a bound, but not one that is in use', () => {
    const { ask, answer } = limitedOverall({ per: 'user' });
    const a = tenant('a');
    const passesAs = (flow) => passes([ask(a, GET, { flow })]);
    for (const flow of ['old', 'busy']) passesAs(flow);
    for (let count = 0; count < 50_000; count++) {
      answer(ask(a, GET, { flow: `user-${count}` }), 100);
      if (count % 10_000 === 0) passesAs('busy');
    }
    assert.deepEqual(['old', 'busy'].map(passesAs), ['y', 'n']);
  });
});

describe('a filter', () => {
  const requests = {
    pod: ['GET', GET, 'kubectl/v1.34.3 (linux/amd64)'],
    log: ['GET', `${GET}/log`, 'stern'],
    event: ['POST', '/api/v1/namespaces/a/events', 'kubelet/v1.34.3'],
    newEvent: ['POST', '/apis/events.k8s.io/v1/namespaces/a/events', ''],
    scale: ['PATCH', '/apis/apps/v1/namespaces/a/deployments/d/scale', ''],
    version: ['GET', '/version', ''],
  };
  for (const [filter, expected] of [
    [{}, 'pod log event newEvent scale version'],
    [{ verbs: ['create', 'patch'] }, 'event newEvent scale'],
    [{ resources: ['events'] }, 'event newEvent'],
    [{ resources: ['events'], apiGroups: [''] }, 'event'],
    [{ apiGroups: [''] }, 'pod log event'],
    [{ resources: ['pods'] }, 'pod'],
    [{ resources: ['pods/log', '*/scale'] }, 'log scale'],
    [{ resources: ['pods/*'] }, 'log'],
    [{ userAgents: ['kubectl', 'stern'] }, 'pod log'],
    [{ userAgents: ['kube*/v1.34*'] }, 'pod event'],
  ]) {
    it(`${JSON.stringify(filter)} matches ${expected}`, () => {
      const matches = matcherOf(rateLimit(filter));
      const matched = Object.entries(requests).filter(([, [method, target, userAgent]]) =>
        matches(parseRequest(method, target), userAgent),
      );
      assert.equal(matched.map(([name]) => name).join(' '), expected);
    });
  }
});
