import assert from 'node:assert/strict';
import { it } from 'node:test';
import { scrape } from '../../src/telemetry/metrics.ts';
import { TenantMetrics } from '../../src/telemetry/tenant-metrics.ts';

function metricsOf(count) {
  const names = new Set(Array.from({ length: count }, (_, i) => `t${i}`));
  const metrics = new TenantMetrics({
    tenantCount: Infinity,
    tenantNamed: (name) => names.has(name),
  });
  for (const name of names) {
    metrics.dispatched(name, 1);
    metrics.rejected(name, 'brake');
  }
  const lines = async () =>
    String(await scrape(metrics.registriesFor([])))
      .trimEnd()
      .split('\n');
  return { names, lines };
}

it('gives each metric one header and all its series together, and lets other work run meanwhile', async () => {
  const { lines } = metricsOf(1000);
  let turns = 0;
  const counter = setInterval(() => turns++, 0);
  const text = await lines().finally(() => clearInterval(counter));
  assert.ok(turns > 1);
  const families = text.map((line) =>
    /evenkeel_\w+/.exec(line)[0].replace(/_(bucket|sum|count)$/, ''),
  );
  const runs = families.filter((name, i) => name !== families[i - 1]);
  assert.deepEqual(runs, [...new Set(families)]);
  assert.equal(text.filter((line) => line.startsWith('# TYPE')).length, runs.length);
  assert.equal(text.filter((line) => line.startsWith('evenkeel_dispatched')).length, 1000);
});

it('drops every series of a tenant that has gone', async () => {
  const { names, lines } = metricsOf(2);
  names.delete('t0');
  const text = (await lines()).join('\n');
  assert.doesNotMatch(text, /"t0"/);
  assert.match(text, /rejected_requests_total\{tenant="t1",reason="brake"\} 1/);
});
