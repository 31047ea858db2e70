import assert from 'node:assert/strict';
import { it } from 'node:test';
import { parse, parseAllDocuments } from 'yaml';
import { renderChart } from '../../deploy/render.ts';
import { assertKeepsValues, fixture, fixturePath } from './compare.ts';

const VALUES = `--values=${fixturePath('values.yaml')}`;

async function render(...flags) {
  const objects = parseAllDocuments(await renderChart(flags)).map((document) => document.toJS());
  return Object.fromEntries(
    objects
      .flatMap((object) => object?.items ?? object ?? [])
      .map((object) => [`${object.kind}/${object.metadata.name}`, object]),
  );
}

const policyOf = (objects) => parse(objects['ConfigMap/evenkeel-policy'].data['policy.yaml']);

it('puts each released value where the release did', async () => {
  const objects = await render(VALUES);
  assertKeepsValues(objects, fixture('chart-objects.yaml'));
  assert.deepEqual(policyOf(objects), fixture('values.yaml').policy);
  // These two land within CEL expressions, which may be rewritten.
  assert.match(
    JSON.stringify(objects['MutatingAdmissionPolicy/evenkeel-route-pods']),
    /given-pod-ca/,
  );
  assert.match(
    JSON.stringify(objects['ValidatingAdmissionPolicy/evenkeel-guard-labels']),
    /given-label/,
  );
});

it('takes the values that others hide: a tag, a policy as text, and the endpoints', async () => {
  const objects = await render(
    VALUES,
    '--set=image.digest=,upstreamEndpoints=true',
    '--set-json=policy="version: 1"',
  );
  assertKeepsValues(objects['Deployment/evenkeel'].spec.template.spec.containers, [
    { image: 'registry.example.com/evenkeel:given-tag', args: ['--upstream-endpoints'] },
  ]);
  assert.deepEqual(policyOf(objects), { version: 1 });
});

it('keeps the names and severities of the alerts', async () => {
  const { groups } = (await render(VALUES))['PrometheusRule/evenkeel'].spec;
  const alerts = groups.flatMap(({ rules }) => rules).map(({ alert, labels }) => [alert, labels]);
  assertKeepsValues(Object.fromEntries(alerts), fixture('alerts.yaml'));
});
