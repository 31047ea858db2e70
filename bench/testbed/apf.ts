import { configMapsPath } from '../load/calls.ts';
import { headersFor } from '../load/load-runner.ts';
import { ask, openTransport } from '../load/transport.ts';
import { waitUntil } from '../sandbox/wait-until.ts';
import { tenantNames, type Scenario } from '../scenario/scenario.ts';
import { FLOW_CONTROL, mapConcurrently, removeTenantLevels, RUN_LABEL } from './admin.ts';
import type { Fixture } from './fixtures.ts';
import type { Testbed } from './testbed.ts';

/** The shares of workload-low, the level that the tenants' service accounts would be in. */
const SHARES_FOR_ALL_TENANTS = 100;

/**
 * Gives each tenant a priority level that neither lends nor borrows, which isolates best, and waits
 * until the server uses them. Gives a function that takes them away.
 */
export async function addTenantLevels(
  testbed: Testbed,
  scenario: Scenario,
  fixture: Fixture,
  signal: AbortSignal,
): Promise<() => Promise<void>> {
  const { admin, runId } = testbed;
  const tenants = scenario.tenants.flatMap((tenant) =>
    tenantNames(tenant).map((name) => ({ name, shares: tenant.shares })),
  );
  const allShares = tenants.reduce((sum, { shares }) => sum + shares, 0);
  const uids = await mapConcurrently(tenants, signal, async ({ name, shares }) => {
    const metadata = { name: `evenkeel-bench-${runId}-${name}`, labels: { [RUN_LABEL]: runId } };
    const nominalShares = Math.max(1, Math.round((SHARES_FOR_ALL_TENANTS * shares) / allShares));
    await admin.call('POST', `${FLOW_CONTROL}/prioritylevelconfigurations`, {
      metadata,
      spec: levelSpec(nominalShares),
    });
    const schema = await admin.call<{ metadata: { uid: string } }>(
      'POST',
      `${FLOW_CONTROL}/flowschemas`,
      { metadata, spec: schemaSpec(metadata.name, testbed.namespaceOf(name)) },
    );
    return schema.metadata.uid;
  });
  await waitForSchemas(testbed, fixture, (uid) => uids.includes(uid));
  return async () => {
    await removeTenantLevels(admin, runId);
    await waitForSchemas(testbed, fixture, (uid) => !uids.includes(uid));
  };
}

function levelSpec(nominalConcurrencyShares: number): object {
  const queuing = { queues: 64, handSize: 6, queueLengthLimit: 50 };
  return {
    type: 'Limited',
    limited: {
      nominalConcurrencyShares,
      lendablePercent: 0,
      borrowingLimitPercent: 0,
      limitResponse: { type: 'Queue', queuing },
    },
  };
}

function schemaSpec(level: string, namespace: string): object {
  const all = ['*'];
  return {
    priorityLevelConfiguration: { name: level },
    matchingPrecedence: 1000,
    distinguisherMethod: { type: 'ByUser' },
    rules: [
      {
        subjects: [{ kind: 'ServiceAccount', serviceAccount: { namespace, name: '*' } }],
        resourceRules: [{ verbs: all, apiGroups: all, resources: all, namespaces: all }],
      },
    ],
  };
}

/** Each response names the flow schema that it matched. */
async function waitForSchemas(
  testbed: Testbed,
  fixture: Fixture,
  isExpected: (uid: string) => boolean,
): Promise<void> {
  const path = `${configMapsPath(fixture.objects.readNamespace)}/read-0`;
  const transport = openTransport(testbed.server, 'http1');
  try {
    for (const [token = ''] of [...fixture.tokens.values()].flat()) {
      await waitUntil('APF to take up its new configuration', async () => {
        const { headers } = await ask(transport, { method: 'GET', path }, headersFor(token));
        return isExpected(String(headers['x-kubernetes-pf-flowschema-uid']));
      });
    }
  } finally {
    transport.close();
  }
}
