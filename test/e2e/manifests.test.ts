import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import type { Sandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { CHART_PATH } from '../../deploy/render.ts';
import { createClient } from '../support/clients/client.ts';
import {
  admitPod,
  apiAccessOf,
  bindRole,
  caConfigMapOf,
  canGuardLabels,
  canRoutePods,
  create,
  createNamespace,
  environmentOf,
  read,
  startCluster,
  untilRouted,
} from '../support/cluster/cluster.ts';
import { assertRoutesPods } from '../support/deploy/routing.ts';

const ROUTE = 'evenkeel.io/route';
const THROUGH_PROXY = {
  KUBERNETES_SERVICE_HOST: 'evenkeel.evenkeel.svc',
  KUBERNETES_SERVICE_PORT: '443',
};
const NAMESPACES = '/api/v1/namespaces';

let sandbox: Sandbox;

const deployPath = (path: string) => join(CHART_PATH, '..', path);

async function kubectl(...args: string[]) {
  const { status, stdout, stderr } = await sandbox.kubectl([...args, '--warnings-as-errors']);
  assert.equal(status, 0, stderr);
  return stdout;
}

async function label(namespace: string, labels: object) {
  const response = await sandbox.request('PATCH', `${NAMESPACES}/${namespace}`, {
    metadata: { labels },
  });
  assert.equal(response.status, 200, response.text);
}

before(async () => {
  const users = [
    { name: 'tenant', groups: ['namespace-admins'] },
    { name: 'platform', groups: ['namespace-admins', 'platform'] },
  ];
  sandbox = await startCluster({ users });
  await kubectl('apply', '--kustomize', deployPath('plain'));
  if (canGuardLabels) await kubectl('apply', '-f', deployPath('plain/optional/guard-labels.yaml'));
  if (canRoutePods) await kubectl('apply', '-f', deployPath('plain/optional/route-pods.yaml'));
});
after(() => sandbox?.stop());

describe('the plain manifest', () => {
  it('has a pod template that its own restricted namespace admits', async () => {
    const { metadata } = await read(sandbox, `${NAMESPACES}/evenkeel`);
    assert.equal(metadata.labels['pod-security.kubernetes.io/enforce'], 'restricted');
    const { spec } = await read(sandbox, '/apis/apps/v1/namespaces/evenkeel/deployments/evenkeel');
    await admitPod(sandbox, 'evenkeel', spec.template);
  });

  it("grants nothing on others' Secrets, ConfigMaps or Leases, or to impersonate", async () => {
    const may = async (verb: string, resource: string, more = {}) => {
      const review = await create(sandbox, '/apis/authorization.k8s.io/v1/subjectaccessreviews', {
        spec: {
          user: 'system:serviceaccount:evenkeel:evenkeel',
          resourceAttributes: { verb, resource, ...more },
        },
      });
      return review.status.allowed;
    };
    await waitUntil('its role', () =>
      may('list', 'configmaps', { namespace: 'evenkeel', name: 'evenkeel-policy' }),
    );
    assert.ok(!(await may('list', 'configmaps', { namespace: 'evenkeel' })));
    assert.ok(!(await may('get', 'secrets', { namespace: 'evenkeel' })));
    assert.ok(
      !(await may('patch', 'leases', { group: 'coordination.k8s.io', namespace: 'kube-system' })),
    );
    assert.ok(!(await may('impersonate', 'users')));
  });
});

describe('the policy that routes pods', { skip: !canRoutePods }, () => {
  before(async () => {
    await createNamespace(sandbox, 'unlabelled');
    await create(sandbox, `${NAMESPACES}/kube-system/serviceaccounts`, {
      metadata: { name: 'default' },
    });
    await create(sandbox, `${NAMESPACES}/evenkeel/serviceaccounts`, {
      metadata: { name: 'default' },
    });
    await label('kube-system', { [ROUTE]: 'proxy' });
    await label('evenkeel', { [ROUTE]: 'proxy' });
    // Last, so that a server that has seen this namespace has seen the other labels.
    await createNamespace(sandbox, 'routed', { [ROUTE]: 'proxy' });
    await untilRouted(sandbox, 'routed');
  });

  it('gives each container the address first, unless it chose its own or cannot resolve the name', () =>
    assertRoutesPods(sandbox, 'routed', {
      host: 'evenkeel.evenkeel.svc',
      port: 443,
      ca: 'kube-root-ca.crt',
    }));

  it("never touches kube-system or the proxy's own pods, even if labelled", async () => {
    const { spec } = await read(sandbox, '/apis/apps/v1/namespaces/evenkeel/deployments/evenkeel');
    const { metadata, spec: restricted } = spec.template;
    for (const pod of [
      await admitPod(sandbox, 'kube-system'),
      await admitPod(sandbox, 'evenkeel', { spec: restricted }),
      await admitPod(sandbox, 'routed', { metadata }),
    ]) {
      assert.doesNotMatch(JSON.stringify(pod), /KUBERNETES_SERVICE|evenkeel\.io\/route/);
    }
  });

  it('leaves the pods of a namespace that did not opt in', async () => {
    assert.deepEqual(environmentOf((await admitPod(sandbox, 'unlabelled')).spec.containers[0]), {});
  });

  it('backs out: new pods go direct, and the old ones can be listed', async () => {
    await create(sandbox, `${NAMESPACES}/routed/pods`, {
      metadata: { name: 'old' },
      spec: { containers: [{ name: 'main', image: 'main' }] },
    });
    await kubectl('label', 'namespace', 'routed', `${ROUTE}-`);
    await waitUntil(
      'a direct pod',
      async () => !(await admitPod(sandbox, 'routed')).spec.containers[0].env,
    );
    assert.equal(
      await kubectl('get', 'pods', '-A', `--selector=${ROUTE}=proxy`, '-o=name'),
      'pod/old\n',
    );
  });
});

describe('the plain patches', () => {
  const CA_BY_PATCH = { 'route-pods': 'kube-root-ca.crt', 'route-pods-own-ca': 'evenkeel-ca' };

  for (const [name, ca] of Object.entries(CA_BY_PATCH)) {
    it(`${name} routes a Deployment's pods, which trust ${ca}`, async () => {
      await createNamespace(sandbox, name);
      const deployments = `/apis/apps/v1/namespaces/${name}/deployments`;
      const labels = { app: 'a' };
      const containers = [{ name: 'manager', image: 'a', env: [{ name: 'KEPT', value: '1' }] }];
      const template = { metadata: { labels }, spec: { containers } };
      await create(sandbox, deployments, {
        metadata: { name: 'a' },
        spec: { selector: { matchLabels: labels }, template },
      });
      const patch = deployPath(`patches/${name}.yaml`);
      await kubectl('-n', name, 'patch', 'deployment', 'a', '--patch-file', patch);

      const { spec } = await read(sandbox, `${deployments}/a`);
      const pod = await admitPod(sandbox, name, spec.template);
      assert.deepEqual(pod.spec.containers.map(environmentOf), [{ ...THROUGH_PROXY, KEPT: '1' }]);
      assert.equal(pod.metadata.labels[ROUTE], 'proxy');
      assert.equal(caConfigMapOf(pod), ca);
      const usual = apiAccessOf(await admitPod(sandbox, name));
      assert.deepEqual(apiAccessOf(pod).serviceAccountToken, usual.serviceAccountToken);
    });
  }
});

describe('the policy that guards labels', { skip: !canGuardLabels }, () => {
  /** Tries a write, which is not stored. */
  async function attempt(user: string, method: string, path: string, metadata: object) {
    const client = createClient(sandbox.url, 'h2', {
      ca: sandbox.ca,
      token: sandbox.tokenOf(user),
    });
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const ask = { method, headers: { 'content-type': type }, body: JSON.stringify({ metadata }) };
    const { status, text } = await client.send(`${NAMESPACES}${path}?dryRun=All`, ask);
    client.close();
    return status < 300 ? 'allowed' : text;
  }
  const GUARDED_WRITES: [string, string, object][] = [
    ['POST', '', { name: 'new', labels: { tenant: 'b' } }],
    ['POST', '', { name: 'new', labels: { tenant: '' } }],
    ['PATCH', '/bare', { labels: { tenant: 'b' } }],
    ['PATCH', '/owned', { labels: { tenant: 'b' } }],
    ['PATCH', '/owned', { labels: { tenant: null } }],
    ['PATCH', '/owned', { labels: null }],
    ['PATCH', '/owned', { labels: { [ROUTE]: null } }],
    ['PATCH', '/owned/status', { labels: { tenant: 'b' } }],
    ['PUT', '/owned/finalize', { name: 'owned', labels: { tenant: 'b', [ROUTE]: 'proxy' } }],
  ];

  before(async () => {
    await createNamespace(sandbox, 'bare');
    await createNamespace(sandbox, 'owned', { tenant: 'a', [ROUTE]: 'proxy' });
    await create(sandbox, '/apis/rbac.authorization.k8s.io/v1/clusterroles', {
      metadata: { name: 'everything-in-core' },
      rules: [{ apiGroups: [''], resources: ['*'], verbs: ['*'] }],
    });
    await bindRole(sandbox, 'evenkeel-label-editor', 'platform');
    await bindRole(sandbox, 'everything-in-core', 'namespace-admins');
    await waitUntil('the guard', async () =>
      /label-editor/.test(await attempt('tenant', ...GUARDED_WRITES[0])),
    );
  });

  it('refuses each way to set, change or remove one, and says what it takes', async () => {
    for (const write of GUARDED_WRITES) {
      const rejection =
        /the label (tenant|evenkeel.io\/route) .* ClusterRole evenkeel-label-editor/;
      assert.match(await attempt('tenant', ...write), rejection, JSON.stringify(write));
    }
  });

  it('allows those to its role and to cluster admins, and all else to anyone', async () => {
    for (const write of GUARDED_WRITES) {
      assert.equal(await attempt('platform', ...write), 'allowed');
      assert.equal(await attempt('admin', ...write), 'allowed');
    }
    assert.equal(await attempt('tenant', 'POST', '', { name: 'new' }), 'allowed');
    assert.equal(await attempt('tenant', 'PATCH', '/owned', { labels: { other: 'x' } }), 'allowed');
  });
});
