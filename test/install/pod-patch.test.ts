import assert from 'node:assert/strict';
import { it } from 'node:test';
import { patchOf, podSchema } from '../../src/install/routing/pod-patch.ts';

// test/e2e/install.test.ts has the rest, with a certificate that covers the Service's address.
it('gives a name only to pods that can resolve it', () => {
  const isRouted = (spec) => {
    const pod = podSchema.parse({ metadata: {}, spec: { dnsPolicy: 'ClusterFirst', ...spec } });
    return patchOf(pod, { host: 'evenkeel.evenkeel.svc', port: 443 }).length > 0;
  };
  assert.deepEqual(
    [{}, { hostNetwork: true, dnsPolicy: 'ClusterFirstWithHostNet' }].map(isRouted),
    [true, true],
  );
  const unable = [
    { dnsPolicy: 'Default' },
    { hostNetwork: true },
    { os: { name: 'windows' } },
    { nodeSelector: { 'kubernetes.io/os': 'windows' } },
  ];
  assert.deepEqual(unable.filter(isRouted), []);
});
