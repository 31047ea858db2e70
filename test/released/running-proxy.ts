import { readFileSync } from 'node:fs';
import { stringify } from 'yaml';
import { freePort } from '../../bench/sandbox/free-port.ts';
import { startSandbox } from '../../bench/sandbox/sandbox.ts';
import { startTestProxy } from '../support/proxy.ts';
import { fixture, fixturePath } from './compare.ts';
import { run } from './programs.ts';

export const LEASES = '/apis/coordination.k8s.io/v1/namespaces/default/leases';
export const MAPS = '/api/v1/namespaces/default/configmaps';
export const REPORT = 'evenkeel.io/report';

export const startServer = () =>
  startSandbox({
    users: ['alice', 'observed', 'tight', 'braked'].map((name) => ({
      name,
      groups: name === 'alice' ? ['team-a', 'system:masters'] : ['system:masters'],
    })),
  });

/** The released kubeconfig, with only its addresses, CA and token replaced. */
function writeKubeconfig(sandbox, proxyUrl) {
  const kubeconfig = fixture('kubeconfig.yaml');
  for (const { name, cluster } of kubeconfig.clusters) {
    cluster.server = name.endsWith('-evenkeel') ? proxyUrl : sandbox.url;
    cluster['certificate-authority-data'] = Buffer.from(sandbox.ca).toString('base64');
  }
  kubeconfig.users[0].user.token = sandbox.tokenOf('admin');
  return sandbox.workspace.write('released-kubeconfig', stringify(kubeconfig));
}

/** On the released policy and kubeconfig, with every flag that brings metrics of its own. */
export async function startReplica(sandbox) {
  await sandbox.request('POST', MAPS, {
    metadata: { name: 'sub-tenants' },
    data: { 'policy.yaml': readFileSync(fixturePath('sub-tenants.yaml'), 'utf8') },
  });
  await sandbox.request('POST', MAPS, {
    metadata: { name: 'policy' },
    data: { 'policy.yaml': readFileSync(fixturePath('policy.yaml'), 'utf8') },
  });
  const address = `127.0.0.1:${await freePort()}`;
  const kubeconfig = writeKubeconfig(sandbox, `https://${address}`);
  const accessLog = sandbox.workspace.write('access.log', '');
  const proxy = await startTestProxy(sandbox, {
    kubeconfig,
    flags: [
      `--listen=${address}`,
      '--policy-configmap=default/policy',
      '--replica-group=default/group',
      `--access-log=${accessLog}`,
      `--client-ca-file=${sandbox.caPath}`,
      // One server under two names counts as several.
      `--upstream=${sandbox.url},${sandbox.url.replace('127.0.0.1', 'localhost')}`,
    ],
  });

  async function send(user, path, ask?) {
    const client = proxy.client(user, 'http/1.1');
    try {
      return await client.send(path, ask);
    } finally {
      client.close();
    }
  }

  return {
    ...proxy,
    kubeconfig,
    send,
    operate: async (...args) =>
      JSON.parse(await run('evenkeel', ...args, `--kubeconfig=${kubeconfig}`, '--output=json')),
    /** The last piece is empty, or a line that is still being written. */
    accessLines: () =>
      readFileSync(accessLog, 'utf8')
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
  };
}

/** The type and label names of each metric that has a series. */
export function metricsOf(text) {
  const metrics = {};
  let current;
  for (const line of text.split('\n')) {
    const [, name, type] = /^# TYPE (\S+) (\S+)/.exec(line) ?? [];
    if (name) current = { name, type };
    if (line === '' || line.startsWith('#')) continue;
    const metric = (metrics[current.name] ??= { type: current.type, labels: [] });
    metric.labels = [...new Set([...metric.labels, ...(line.match(/(?<=[{,])\w+(?==")/g) ?? [])])];
  }
  return metrics;
}

export const withReportParsed = ({ metadata, ...lease }) => ({
  ...lease,
  metadata: {
    ...metadata,
    annotations: { ...metadata.annotations, [REPORT]: JSON.parse(metadata.annotations[REPORT]) },
  },
});
