import assert from 'node:assert/strict';
import { it } from 'node:test';
import { Registry } from 'prom-client';
import { addMetric } from '../../src/telemetry/metrics.ts';
import { scrape } from '../../src/telemetry/scrape.ts';

it('gives the same text as prom-client, and lets other work run meanwhile', async () => {
  const registry = new Registry();
  for (const count of [0, 1, 4000, 4001]) {
    addMetric(registry, 'gauge', `of_${count}`, 'Some help.', () =>
      Array.from({ length: count }, (_, value) => ({ labels: { tenant: `t${value}` }, value })),
    );
  }
  let hasRun = false;
  setImmediate(() => (hasRun = true));
  const text = Buffer.concat(await scrape(registry)).toString();
  assert.ok(hasRun);
  assert.equal(text, (await registry.metrics()).replaceAll('\n\n', '\n'));
});
