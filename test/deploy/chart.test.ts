import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { parse, parseAllDocuments } from 'yaml';
import { CHART_PATH, renderChart, renderPlainFiles } from '../../deploy/render.ts';
import { LIMITS } from '../../src/http/limits.ts';
import { fixturePath } from '../released/compare.ts';
import { HELM_PATH } from '../support/deploy/helm.ts';
import { alertGroups, dashboard } from '../support/deploy/monitoring.ts';
import { readPolicy } from '../support/read-policy.ts';
import { scratchFolder } from '../support/scratch.ts';

const objectsOf = (text: string) =>
  parseAllDocuments(text)
    .map((document) => document.toJS())
    .filter(Boolean)
    .flatMap((object) => object.items ?? object);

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
    assert.equal(secretName, pod.spec.volumes[1].secret.secretName);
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

  it('routes pods by the stable policy from 1.36, by the beta one where it is served, and else by the webhook', async () => {
    async function routerOf(version: string, ...flags: string[]) {
      const { objects, pod } = await render(
        '--set=podRouting.enabled=true',
        `--kube-version=${version}`,
        ...flags,
      );
      const { kind, apiVersion } = objects.find(({ kind }) => kind.startsWith('Mutating'));
      const writes = objects
        .filter(({ kind }) => kind === 'ClusterRole')
        .flatMap(({ rules }) => rules)
        .filter(({ verbs }) => verbs.includes('patch'))
        .flatMap(({ resources }) => resources);
      const injects = pod.spec.containers[0].args.includes('--inject-ca-bundle');
      assert.equal(injects, writes.includes('mutatingwebhookconfigurations'));
      return [kind, apiVersion.split('/')[1], ...writes].join(' ');
    }
    const beta = '--api-versions=admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy';
    assert.equal(await routerOf('1.36.0-gke.1'), 'MutatingAdmissionPolicy v1 configmaps');
    assert.equal(
      await routerOf('1.34.0', beta, '--set=tls.secretName=own'),
      'MutatingAdmissionPolicy v1beta1',
    );
    assert.equal(
      await routerOf('1.30.0'),
      'MutatingWebhookConfiguration v1 configmaps mutatingwebhookconfigurations',
    );
    const given = '--set=podRouting.caBundle=BEGIN CERTIFICATE,podRouting.caConfigMap=ca';
    assert.equal(await routerOf('1.29.0', given), 'MutatingWebhookConfiguration v1');
    await assert.rejects(routerOf('1.29.0'), { stderr: /podRouting.caBundle/ });
  });

  it('grants no right to a Secret with a given certificate, and takes few shares', async () => {
    const { objects, find } = await render('--set=tls.secretName=own');
    assert.doesNotMatch(JSON.stringify(objects.map(({ rules }) => rules)), /secrets|services/);
    assert.equal(find('PriorityLevelConfiguration').spec.limited.nominalConcurrencyShares, 4);
  });

  it("leaves a policyConfigMap to its owner, and may read that one's tenantsFrom", async () => {
    const { objects, find, pod } = await render('--set=policyConfigMap=mine,tenantsFrom={a/subs}');
    assert.ok(!objects.some(({ kind }) => kind === 'ConfigMap'));
    assert.ok(pod.spec.containers[0].args.includes('--policy-configmap=evenkeel/mine'));
    assert.deepEqual(find('Role').rules[0].resourceNames, ['mine']);
    assert.deepEqual(find('Role', 'evenkeel-sub-tenants').rules[0].resourceNames, ['subs']);
  });

  it('works as a sub-chart', async (t) => {
    const { path, write } = scratchFolder(t);
    const dependencies = [{ name: 'evenkeel', version: '*', condition: 'evenkeel.enabled' }];
    write(
      'Chart.yaml',
      JSON.stringify({ apiVersion: 'v2', name: 'platform', version: '1.0.0', dependencies }),
    );
    cpSync(CHART_PATH, join(path, 'charts/evenkeel'), { recursive: true });
    const kindsWith = (values: string) =>
      objectsOf(
        execFileSync(HELM_PATH, ['template', path, `--set=${values}`], { encoding: 'utf8' }),
      ).map(({ kind }) => kind);
    assert.ok(
      kindsWith('evenkeel.enabled=true,global.a=b,evenkeel.policy.mode=observe').includes(
        'Deployment',
      ),
    );
    assert.deepEqual(kindsWith('evenkeel.enabled=false'), []);
  });

  it('checks a policy against the schema, and refuses nothing that the proxy takes', async (t) => {
    const check = (text: string) =>
      renderChart([`--set-file=policy=${scratchFolder(t).write('p.yaml', text)}`]);
    const odd = `{version: "1", mode: Observe, seats: AUTO, impersonators: , rateLimits: [{qps: .5, verbs: [LIST, "*"], apiGroups: [""]}],
      defaults: {shares: 1000000, queuing: {maxWait: 1m 30s}}, tenants: [{name: no, exempt: "yes", namespaces: [007],
      namespaceSelector: {matchLabels: {v: 1.10}}, subjects: [{kind: user, name: Zoë, namespace: "", apiGroup: }]}]}`;
    for (const text of [
      odd,
      readFileSync('config/example.yaml', 'utf8'),
      readFileSync(fixturePath('policy.yaml'), 'utf8'),
    ]) {
      assert.ok(readPolicy(text).policy);
      await check(text);
    }
    const bad = `{version: 2, mode: off, seats: {max: 0}, rateLimits: [{}], defaults: {shares: 1.5, queuing: {maxWait: soon}},
      discover: [{}], impersonators: a, tenants: [{name: a b, share: 3, exempt: maybe, namespaces: [Team]}]}`;
    const { stderr } = await check(bad).catch((error) => error);
    assert.deepEqual(
      [...stderr.matchAll(/^ +policy\.(\S+)/gm)].map(([, path]) => path).join(' '),
      'defaults.queuing.maxWait defaults.shares discover[0] impersonators mode rateLimits[0].qps seats.max tenants[0].exempt tenants[0].name tenants[0].namespaces[0] tenants[0].share version',
    );
    assert.equal(
      readFileSync(join(CHART_PATH, 'files/policy.schema.json'), 'utf8'),
      readFileSync('config/policy.schema.json', 'utf8'),
    );
  });

  it('refuses bad values, and names them', async (t) => {
    const file = (name, content) => `--set-file=policy=${scratchFolder(t).write(name, content)}`;
    const cases: [string, RegExp][] = [
      ['--set=replicas=2', /replicas/],
      ['--set=replicaCount=0', /replicaCount/],
      ['--set=image.repository=evenkeel:v1', /repository/],
      ['--set=tls.certManager.enabled=true', /issuerRef/],
      ['--set=clientCertificates.enabled=true', /caConfigMap/],
      ['--set=tenantsFrom={subs}', /NAMESPACE\/NAME/],
      ['--set=policy.tenants[0].name=a,policy.tenants[0].tenantsFrom=subs', /tenantsFrom/],
      ['--set=policy.tenats=a', /policy.tenats is not a known key/],
      ['--set=enabled=false', /condition/],
      [file('cut.yaml', 'tenants: [{name: a'), /evenkeel check/],
      [file('wide.yaml', Buffer.from('\uFEFFversion: 1\n', 'utf16le')), /UTF-8/],
    ];
    for (const [flag, message] of cases) {
      await assert.rejects(renderChart([flag]), { stderr: message }, flag);
    }
  });
});
