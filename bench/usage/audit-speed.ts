import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { UsageReport } from '../../src/usage/tally.ts';
import { seededRandom } from '../simulator/seeded-random.ts';
import { runEvenkeel } from './evenkeel.ts';

const EVENTS = 10_000_000;
const DISTINCT_EVENTS = 100_000;
const RESOURCES = ['pods', 'configmaps', 'secrets', 'services', 'endpoints'];
const VERBS = ['get', 'get', 'get', 'get', 'list', 'update', 'patch', 'create'];

/** A native log from standard input, at level Metadata. Each namespace has five accounts, and each account 25 kinds of request. */
export async function measureAuditSpeed(): Promise<string[]> {
  return [await measure(40), await measure(400)];
}

async function measure(namespaces: number): Promise<string> {
  const random = seededRandom(14);
  const block = Buffer.from(
    Array.from({ length: DISTINCT_EVENTS }, (_, at) => eventAt(10 * at, namespaces, random)).join(
      '',
    ),
  );
  const blocks = Array<Buffer>(EVENTS / DISTINCT_EVENTS).fill(block);
  const { stdout, seconds, peakMiB } = await runEvenkeel(
    ['usage', '--audit-log=-', '-ojson'],
    (input) => pipeline(Readable.from(blocks), input),
  );
  const { requests } = JSON.parse(stdout) as UsageReport;
  const bytes = Math.round(block.length / DISTINCT_EVENTS);
  return `${namespaces} namespaces, ${requests} events of ${bytes} bytes: ${Math.round(requests / seconds)} a second, at most ${Math.round(peakMiB)} MiB`;
}

function eventAt(offsetMs: number, namespaces: number, random: () => number): string {
  const below = (count: number): number => Math.floor(random() * count);
  const stamp = (ms: number): string =>
    new Date(Date.UTC(2030, 0) + ms).toISOString().replace('Z', `${100 + below(900)}Z`);
  const [namespace, account] = [`team-${below(namespaces)}`, `account-${below(5)}`];
  const [verb, resource = ''] = [VERBS[below(VERBS.length)], RESOURCES[below(RESOURCES.length)]];
  const name = verb === 'list' || verb === 'create' ? '' : `/object-${below(1000)}`;
  const event = {
    ...{
      kind: 'Event',
      apiVersion: 'audit.k8s.io/v1',
      level: 'Metadata',
      auditID: crypto.randomUUID(),
      stage: 'ResponseComplete',
    },
    ...{ requestURI: `/api/v1/namespaces/${namespace}/${resource}${name}`, verb },
    user: {
      username: `system:serviceaccount:${namespace}:${account}`,
      uid: crypto.randomUUID(),
      groups: [
        'system:serviceaccounts',
        `system:serviceaccounts:${namespace}`,
        'system:authenticated',
      ],
    },
    ...{ sourceIPs: ['10.0.0.1'], userAgent: `${account}/v1.2.3 (linux/amd64) kubernetes/0123abc` },
    ...{
      objectRef: { resource, namespace, apiVersion: 'v1' },
      responseStatus: { metadata: {}, code: 200 },
    },
    ...{
      requestReceivedTimestamp: stamp(offsetMs),
      stageTimestamp: stamp(offsetMs + (verb === 'list' ? 20 : 2) + below(3)),
    },
    annotations: {
      'authorization.k8s.io/decision': 'allow',
      'authorization.k8s.io/reason': `RBAC: allowed by RoleBinding "team/${namespace}"`,
    },
  };
  return `${JSON.stringify(event)}\n`;
}
