// Builds deploy/Dockerfile with buildah, and runs the result as its pod would. It needs root: npm run test:image
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, it } from 'node:test';
import { promisify } from 'node:util';
import type { Sandbox } from '../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { CHART_PATH } from '../../deploy/render.ts';
import { whoAmI } from '../support/clients/caller.ts';
import { create, createNamespace, read, startCluster } from '../support/cluster/cluster.ts';
import { advertiseServer, runHelm } from '../support/deploy/helm.ts';
import { runReplica } from '../support/deploy/pod.ts';

let sandbox: Sandbox;
let env;
let archive: string;
let container: string;

const run = async (program: string, ...args: string[]) =>
  (await promisify(execFile)(program, args, { env })).stdout.trim();
const inImage = (...args: string[]) => run('buildah', 'run', container, '--', ...args);

before(async () => {
  sandbox = await startCluster({});
  const { directory } = sandbox.workspace;
  const storage = `[storage]\ndriver = "vfs"\ngraphroot = "${directory}/graph"\nrunroot = "${directory}/run"\n`;
  env = {
    ...process.env,
    BUILDAH_ISOLATION: 'chroot',
    CONTAINERS_STORAGE_CONF: sandbox.workspace.write('storage.conf', storage),
  };
  archive = join(directory, 'evenkeel.tar');
  await run('scripts/stand-in-base.sh', 'localhost/stand-in');
  const cache = await run('npm', 'config', 'get', 'cache');
  const flags = ['--builder=buildah', '--base=localhost/stand-in', `--archive=${archive}`];
  await run(
    'npm',
    'run',
    'image',
    '--',
    'localhost/evenkeel',
    ...flags,
    '--',
    `--volume=${cache}:/root/.npm`,
  );
  container = await run('buildah', 'from', '--quiet', `oci-archive:${archive}`);
});
after(() => sandbox?.stop());

it('runs as a user that can change nothing in it, and holds no compiler or chart library', async (t) => {
  const script = `console.log(JSON.stringify([process.getuid(), fs.readdirSync('node_modules')]))`;
  const [uid, packages] = JSON.parse(await inImage('node', '--eval', script));
  assert.equal(uid, 1000);
  assert.ok(
    packages.includes('undici') &&
      !packages.includes('typescript') &&
      !packages.includes('echarts'),
  );
  await assert.rejects(inImage('touch', 'dist/new'), { stderr: /Permission denied/ });
  // This loads every command.
  assert.match(await inImage('evenkeel', '--help'), /serve[^]*doctor/);
  const [kib] = (await inImage('du', '-sk', '/opt/evenkeel')).split('\t');
  t.diagnostic(
    `${Math.round(kib / 1024)} MiB on top of the base; the archive has ${Math.round(statSync(archive).size / 2 ** 20)} MiB`,
  );
});

it("serves with the pod's arguments and mounted files, and a certificate that it has made", async () => {
  const own = '/api/v1/namespaces/evenkeel';
  const token = 'a-break-glass-token-that-is-long-enough';
  await advertiseServer(sandbox);
  await createNamespace(sandbox, 'evenkeel');
  await create(sandbox, `${own}/secrets`, {
    metadata: { name: 'break-glass' },
    stringData: { token },
  });
  await create(sandbox, `${own}/configmaps`, {
    metadata: { name: 'client-ca' },
    data: { 'ca.crt': sandbox.ca },
  });
  const values =
    'operatorTokenSecret=break-glass,clientCertificates.enabled=true,clientCertificates.caConfigMap=client-ca';
  await runHelm(sandbox, 'evenkeel', ['install', 'evenkeel', CHART_PATH, `--set=${values}`]);

  const { config } = JSON.parse(await run('buildah', 'inspect', container)).OCIv1;
  const inBuildah = (_, { root, args, env: podEnv, mounts }) =>
    sandbox.workspace.spawn(
      'buildah',
      [
        'run',
        ...mounts.map(
          ({ mountPath: path, readOnly }) =>
            `--volume=${root}${path}:${path}:${readOnly ? 'ro' : 'rw'}`,
        ),
        ...Object.entries(podEnv).map(([name, value]) => `--env=${name}=${value}`),
        ...[container, '--', ...config.Entrypoint, ...args],
      ],
      { env },
    );
  const replica = await runReplica(sandbox, 'evenkeel', 'evenkeel', inBuildah);
  assert.deepEqual(
    Object.keys(config.ExposedPorts).map((port) => parseInt(port)),
    replica.pod.spec.containers[0].ports.map(({ containerPort }) => containerPort),
  );
  const bundle = await waitUntil('the CA', () =>
    read(sandbox, `${own}/configmaps/evenkeel-root-ca.crt`).catch(() => undefined),
  );
  const tls = { ca: bundle.data['ca.crt'], servername: 'evenkeel.evenkeel.svc' };
  const url = `https://${await replica.addressBehind('evenkeel')}`;
  const carol = await sandbox.issueClientCertificate({ name: 'carol' });
  assert.equal((await whoAmI(url, { ...tls, ...carol })).user.username, 'carol');
  assert.equal(
    (await whoAmI(url, { ...tls, token: sandbox.tokenOf('admin') })).user.username,
    'admin',
  );
});
