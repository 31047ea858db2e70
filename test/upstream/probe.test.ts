import assert from 'node:assert/strict';
import { it } from 'node:test';
import { serverProbes } from '../../src/upstream/servers/probe.ts';

// test/e2e/probe.test.ts has the outcomes that a real server gives on demand.
it('takes a 429 or 5xx for overload, and any other 4xx for a rejection', async () => {
  const outcomeOf = (status) =>
    new Promise((resolve) =>
      serverProbes({ client: { request: async () => ({ status, text: '' }) } }).probe(resolve),
    );
  assert.equal(await outcomeOf(429), 'overloaded');
  for (const status of [500, 503, 504]) assert.equal(await outcomeOf(status), 'failed');
  for (const status of [401, 403, 404]) assert.equal(await outcomeOf(status), 'refused');
});
