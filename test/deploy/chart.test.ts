import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { parse, parseAllDocuments } from 'yaml';
import { CHART_PATH, renderChart, renderPlainFiles } from '../../deploy/render.ts';
import { LIMITS } from '../../src/http/limits.ts';
import { alertGroups, dashboard } from '../support/deploy/monitoring.ts';
import { scratchFolder } from '../support/scratch.ts';

const objectsOf = (text: string) =>
  parseAllDocuments(text)
    .map((document) => document.toJS())
    .filter(Boolean);

async function render(...flags: string[]) {
  const objects = objectsOf(await renderChart(flags));
  const find = (kind: string, name = 'evenkeel') =>
    objects.find((object) => object.kind === kind && object.metadata.name === name);
  return { objects, find, pod: find('Deployment').spec.template };
}

const policyOf = ({ find }) => find('ConfigMap', 'evenkeel-policy').data['policy.yaml'];

describe('the chart', () => {
  it('is what the plain files were rendered from', async () => {
    for (const [path, text] of await renderPlainFiles()) {
      const advice = `${path} is out of date; run: npx tsx deploy/render.ts`;
      assert.deepEqual(objectsOf(readFileSync(path, 'utf8')), objectsOf(text), advice);
    }
  });

  it("has the package's version, and a schema for each value", () => {
    const load = (path: string) => parse(readFileSync(join(CHART_PATH, path), 'utf8'));
    assert.equal(load('Chart.yaml').appVersion, load('../../package.json').version);
    assert.deepEqual(
      Object.keys(load('values.schema.json').properties).sort(),
      ['global', ...Object.keys(load('values.yaml'))].sort(),
    );
  });

  it('grants impersonation only when asked, and as narrowly as asked', async () => {
    const impersonation = ({ objects }) =>
      objects.flatMap(({ rules = [] }) => rules).filter(({ verbs }) => /imp|\*/.test(verbs));
    assert.deepEqual(impersonation(await render()), []);

    const asked = { enabled: true, caConfigMap: 'ca', users: ['carol'], groups: ['dev'] };
    const rules = impersonation(
      await render(`--set-json=clientCertificates=${JSON.stringify(asked)}`),
    );
    assert.deepEqual(
      rules
        .filter(({ apiGroups }) => apiGroups[0] === '')
        .map((rule) => [rule.resources, rule.resourceNames]),
      [
        [['users'], ['carol']],
        [['groups'], ['dev', 'system:authenticated']],
      ],
    );
  });

  it('publishes no metrics on a load balancer, and admits nobody to them from an empty list', async () => {
    const { find } = await render(
      '--set=service.type=LoadBalancer',
      '--set-json=networkPolicy.metricsFrom=[]',
    );
    assert.deepEqual(find('Service').spec.ports, [
      { name: 'https', port: 443, targetPort: 'https' },
    ]);
    assert.equal(find('Service', 'evenkeel-metrics').spec.clusterIP, 'None');
    assert.deepEqual(find('NetworkPolicy').spec.ingress, [{ ports: [{ port: 8443 }] }]);
  });

  it('asks cert-manager for the mounted Secret, with the names that clients use', async () => {
    const { find, pod } = await render(
      '--set=tls.certManager.enabled=true,tls.certManager.issuerRef.name=ca',
      '--set=tls.certManager.dnsNames={api.example.com}',
    );
    const { secretName, dnsNames } = find('Certificate').spec;
    assert.equal(secretName, pod.spec.volumes[0].secret.secretName);
    assert.deepEqual(dnsNames, [
      'evenkeel.evenkeel.svc',
      'evenkeel.evenkeel.svc.cluster.local',
      'api.example.com',
    ]);
  });

  it('carries the rules and the dashboard unchanged, and scrapes the metrics Service alone', async () => {
    const { find, objects } = await render(
      '--set=monitoring.serviceMonitor=true,monitoring.rules=true,monitoring.dashboard=true',
      '--set=monitoring.labels.release=prometheus',
    );
    assert.deepEqual(find('PrometheusRule').spec.groups, alertGroups);
    const { data, metadata } = find('ConfigMap', 'evenkeel-dashboard');
    assert.deepEqual(JSON.parse(data['evenkeel.json']), dashboard);
    assert.equal(metadata.labels.grafana_dashboard, '1');

    const monitor = find('ServiceMonitor');
    assert.equal(monitor.metadata.labels.release, 'prometheus');
    const wanted = Object.entries(monitor.spec.selector.matchLabels);
    const scraped = objects.filter(
      ({ kind, metadata }) =>
        kind === 'Service' && wanted.every(([key, value]) => metadata.labels[key] === value),
    );
    assert.deepEqual(
      scraped.map(({ spec }) => spec.ports[0].name),
      [monitor.spec.endpoints[0].port],
    );
  });

  it('gives a replica the time to drain after any shutdown delay', async () => {
    const { spec } = (await render('--set=shutdownDelaySeconds=60')).pod;
    assert.ok(spec.containers[0].args.includes('--shutdown-delay-duration=60s'));
    assert.ok(spec.terminationGracePeriodSeconds > 60 + LIMITS.shutdownMs / 1000);
  });

  it('names the image by tag, numbers too, or by digest', async (t) => {
    const imageOf = async (image: string) => {
      const { pod } = await render(`--values=${scratchFolder(t).write('values.yaml', image)}`);
      return pod.spec.containers[0].image;
    };
    const digest = `sha256:${'0'.repeat(64)}`;
    assert.equal(await imageOf('image: {repository: "a:5000/b", tag: v2}'), 'a:5000/b:v2');
    assert.equal(await imageOf('image: {tag: 20250131}'), 'evenkeel:20250131');
    assert.equal(await imageOf(`image: {digest: "${digest}"}`), `evenkeel@${digest}`);
  });

  it('takes the policy as keys, or as a file that it keeps byte for byte', async (t) => {
    assert.deepEqual(parse(policyOf(await render('--set=policy.mode=observe'))), {
      version: 1,
      mode: 'observe',
    });
    const plain = 'version: 1\n\ntenants:\n  - name: a\n    tenantsFrom: a/subs # {{ .Values }}\n';
    const saved = [
      plain,
      plain.trimEnd(),
      `\uFEFF${plain.replaceAll('\n', '\r\n')}`,
      `\n# Zoë\n---\n${plain}\n`,
    ];
    for (const text of saved) {
      const chart = await render(`--set-file=policy=${scratchFolder(t).write('p.yaml', text)}`);
      assert.equal(policyOf(chart), text);
      const { metadata, rules } = chart.find('Role', 'evenkeel-sub-tenants');
      assert.deepEqual([metadata.namespace, rules[0].resourceNames], ['a', ['subs']]);
    }
  });

  it('sets targetSlowdown only when asked, as version 0.1.0 refuses the key', async () => {
    assert.doesNotMatch(policyOf(await render()), /targetSlowdown/);
    assert.deepEqual(parse(policyOf(await render('--set=policy.targetSlowdown=8'))), {
      version: 1,
      targetSlowdown: 8,
    });
  });

  it('uses the stable MutatingAdmissionPolicy where the cluster has it', async () => {
    const { find } = await render(
      '--set=podRouting.enabled=true',
      '--api-versions=admissionregistration.k8s.io/v1/MutatingAdmissionPolicy',
    );
    const { apiVersion } = find('MutatingAdmissionPolicy', 'evenkeel-route-pods');
    assert.equal(apiVersion, 'admissionregistration.k8s.io/v1');
  });

  it('refuses bad values, and names them', async (t) => {
    const file = (name, content) => `--set-file=policy=${scratchFolder(t).write(name, content)}`;
    const cases: [string, RegExp][] = [
      ['--set=replicas=2', /replicas/],
      ['--set=replicaCount=0', /replicaCount/],
      ['--set=image.repository=evenkeel:v1', /repository/],
      ['--set=tls.certManager.enabled=true', /issuerRef/],
      ['--set=clientCertificates.enabled=true', /caConfigMap/],
      ['--set=policy.tenants[0].tenantsFrom=subs', /NAMESPACE\/NAME/],
      [file('cut.yaml', 'tenants: [{name: a'), /evenkeel check/],
      [file('wide.yaml', Buffer.from('\uFEFFversion: 1\n', 'utf16le')), /UTF-8/],
    ];
    for (const [flag, message] of cases) {
      await assert.rejects(renderChart([flag]), { stderr: message }, flag);
    }
  });
});
