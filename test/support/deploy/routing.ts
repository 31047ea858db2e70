// What the admission policy and the webhook must both do.
import assert from 'node:assert/strict';
import { isIP } from 'node:net';
import type { Sandbox } from '../../../bench/sandbox/sandbox.ts';
import { admitPod, caConfigMapOf, environmentOf } from '../cluster/cluster.ts';

const ROUTE = 'evenkeel.io/route';

export async function assertRoutesPods(sandbox: Sandbox, namespace: string, { host, port, ca }) {
  const throughProxy = { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: String(port) };
  const url = { name: 'URL', value: 'https://$(KUBERNETES_SERVICE_HOST)' };
  const own = {
    name: 'KUBERNETES_SERVICE_HOST',
    valueFrom: { fieldRef: { fieldPath: 'status.hostIP' } },
  };
  const containers = (prefix: string) =>
    [[own], undefined, [url, url]].map((env, i) => ({ name: `${prefix}${i}`, image: 'a', env }));
  const pod = await admitPod(sandbox, namespace, {
    metadata: { labels: { app: 'mine' } },
    spec: { initContainers: containers('init'), containers: containers('main') },
  });
  const added = Object.entries(throughProxy).map(([name, value]) => ({ name, value }));
  for (const [chooser, bare, busy] of [pod.spec.initContainers, pod.spec.containers]) {
    assert.deepEqual(
      chooser.env.map(({ name }) => name),
      [own.name],
    );
    assert.deepEqual(bare.env, added);
    assert.deepEqual(busy.env, [...added, url, url]);
  }
  assert.deepEqual(pod.metadata.labels, { app: 'mine', [ROUTE]: 'proxy' });
  assert.equal(caConfigMapOf(pod), ca);
  const again = await admitPod(sandbox, namespace, { spec: pod.spec });
  assert.deepEqual(again.spec, pod.spec);

  const envOf = async (pod: object) =>
    environmentOf((await admitPod(sandbox, namespace, pod)).spec.containers[0]);
  for (const labels of [{ [ROUTE]: 'direct' }, { 'app.kubernetes.io/name': 'evenkeel' }])
    assert.deepEqual(await envOf({ metadata: { labels } }), {});
  for (const spec of [
    { dnsPolicy: 'Default' },
    { hostNetwork: true },
    { os: { name: 'windows' } },
    { nodeSelector: { 'kubernetes.io/os': 'windows' } },
  ]) {
    assert.deepEqual(await envOf({ spec }), isIP(host) ? throughProxy : {}, JSON.stringify(spec));
  }
  for (const spec of [
    { os: { name: 'linux' }, nodeSelector: { disk: 'fast' } },
    { hostNetwork: true, dnsPolicy: 'ClusterFirstWithHostNet' },
  ]) {
    assert.deepEqual(await envOf({ spec }), throughProxy);
  }
}
