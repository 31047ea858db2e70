import assert from 'node:assert/strict';
import { startSandbox, type SandboxOptions } from '../../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../../bench/sandbox/wait-until.ts';
import { sumOfSeries, type TestProxy } from '../proxy.ts';

export const NOISY_MAPS = '/api/v1/namespaces/noisy/configmaps';
export const QUIET_OBJECT = '/api/v1/namespaces/quiet';

const GAUGES = ['inqueue_requests', 'executing_seats', 'parked_seats', 'watches', 'streams'];

/** Two tenants of equal shares. `noisyKeys` are more keys for the first, in YAML. */
export const neighboursPolicy = (seats: number, noisyKeys = '') => `
version: 1
seats: ${seats}
defaults: {queuing: {maxWait: 60s}}
tenants:
  - {name: noisy, subjects: [{kind: User, name: noisy}], namespaces: [noisy], ${noisyKeys}}
  - {name: quiet, subjects: [{kind: User, name: quiet}], namespaces: [quiet]}
`;

/** A sandbox in which the users `noisy` and `quiet` may do anything in a namespace of that name. */
export async function startNeighbours({ users = [], ...options }: SandboxOptions = {}) {
  const names = ['noisy', 'quiet'];
  const sandbox = await startSandbox({
    ...options,
    users: [...names.map((name) => ({ name })), ...users],
  });
  for (const name of names) {
    await sandbox.request('POST', '/api/v1/namespaces', { metadata: { name } });
    const bindings = `/apis/rbac.authorization.k8s.io/v1/namespaces/${name}/rolebindings`;
    const { status, text } = await sandbox.request('POST', bindings, {
      metadata: { name },
      roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'User', name }],
    });
    assert.equal(status, 201, text);
  }
  return sandbox;
}

export const times = (length: number, make) => Array.from({ length }, (_, i) => make(i));

/** How often each value occurs. */
export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}

/** Waits until no request holds anything. */
export async function untilIdle(proxy: TestProxy) {
  let held;
  const isIdle = async () => {
    const text = await proxy.metricsText();
    held = GAUGES.filter((name) => sumOfSeries(text, `current_${name}`) !== 0);
    return held.length === 0;
  };
  await waitUntil('the proxy to be idle', isIdle, 20_000).catch((error) =>
    assert.fail(`${error.message} (${held}): ${proxy.logLines.slice(-20).join('\n')}`),
  );
}

/**
 * Runs `disturb` while the quiet tenant asks on new and old connections. It must be served every
 * time and be charged for nothing else, and afterwards no seat may be missing.
 */
export async function besideQuietTenant(proxy: TestProxy, disturb: () => Promise<void>) {
  const ofQuiet = async (name) => (await proxy.metric(name, { tenant: 'quiet' })) ?? 0;
  const dispatchedEarlier = await ofQuiet('dispatched_requests_total');
  const [lasting, fresh] = [proxy.client('quiet', 'h2'), proxy.client('quiet', 'http/1.1')];
  const answers = [];
  async function ask() {
    for (const client of [lasting, fresh]) {
      const response = await client
        .send(QUIET_OBJECT)
        .catch((error) => ({ status: error.message }));
      answers.push(response.status);
    }
    fresh.close();
  }

  await ask();
  let isOver = false;
  const asking = (async () => {
    while (!isOver) await new Promise((resolve) => setTimeout(resolve, 50)).then(ask);
  })();
  try {
    await disturb();
  } finally {
    isOver = true;
    await asking;
    lasting.close();
  }
  assert.deepEqual(tally(answers), { 200: answers.length }, proxy.logLines.slice(-20).join('\n'));
  assert.equal(await ofQuiet('dispatched_requests_total'), dispatchedEarlier + answers.length);
  assert.equal(await ofQuiet('rejected_requests_total'), 0);
  await untilIdle(proxy);
}
