import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { promisify } from 'node:util';
import { parse } from 'yaml';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';
import { readContext } from '../../src/kubeconfig/kubeconfig.ts';
import { createAuthority } from '../../src/server/tls/issue-certificate.ts';
import { scratchFolder } from '../support/scratch.ts';

const ORIGINAL = `
current-context: work
contexts:
  - { name: work, context: { cluster: prod, user: me, namespace: 'no' } }
  - { name: play, context: { cluster: prod, user: other } }
clusters:
  - name: prod
    cluster: { server: 'https://prod.example', certificate-authority: ../ca.crt, tls-server-name: api }
users:
  - { name: other, user: { client-certificate: me.crt, client-key: me.key } }
  - name: me
    user:
      exec: { apiVersion: v1, command: ./login, args: ['--for', 'on', '007'], env: null, later: 1 }
`;

function inHome(t) {
  const { path, write } = scratchFolder(t);
  write('.kube/config', ORIGINAL);
  const run = (...flags) =>
    promisify(execFile)(process.execPath, [EVENKEEL_PATH, 'kubeconfig', ...flags], {
      env: { HOME: path },
    });
  return { path, write, run };
}

it('points the current user at the proxy, with paths that work from anywhere', async (t) => {
  const { path, write, run } = inHome(t);
  const { stdout } = await run();
  const printed = parse(stdout, { version: '1.1' });
  const ca = readFileSync(join(path, '.local/state/evenkeel/ca.crt'), 'base64');
  assert.equal(printed['current-context'], 'work-evenkeel');
  assert.deepEqual(
    printed.contexts.map(({ name, context }) => [name, context.cluster, context.namespace]),
    [
      ['work-evenkeel', 'prod-evenkeel', 'no'],
      ['work', 'prod', 'no'],
    ],
  );
  assert.deepEqual(printed.clusters[0].cluster, {
    server: 'https://127.0.0.1:8443',
    'certificate-authority-data': ca,
  });
  assert.equal(printed.clusters[1].cluster['certificate-authority'], join(path, 'ca.crt'));
  const command = join(path, '.kube/login');
  const exec = { apiVersion: 'v1', command, args: ['--for', 'on', '007'], later: 1 };
  assert.deepEqual(printed.users, [{ name: 'me', user: { exec } }]);

  // Given its own output, the proxy goes to the API server and not to itself.
  const output = write('elsewhere/config', stdout);
  assert.equal(readContext([output]).cluster.server, 'https://prod.example');
  assert.equal((await run(`--kubeconfig=${output}`)).stdout, stdout);
});

it('takes another context, address and CA, and copies no key of the CA', async (t) => {
  const { path, write, run } = inHome(t);
  const { cert, key } = await createAuthority('company');
  const flags = ['--context=play', '--server=proxy.example:443'];
  const withCa = await run(...flags, `--certificate-authority=${write('ca.pem', key + cert)}`);
  const printed = parse(withCa.stdout);
  assert.deepEqual(printed.clusters[0].cluster, {
    server: 'https://proxy.example',
    'certificate-authority-data': btoa(cert),
  });
  assert.equal(printed.users[0].user['client-key'], join(path, '.kube/me.key'));

  const { stdout, stderr } = await run(...flags);
  assert.deepEqual(parse(stdout).clusters[0].cluster, { server: 'https://proxy.example' });
  assert.match(stderr, /system's CAs/);
});

it('names the contexts that there are, and prints nothing else', async (t) => {
  const expected = { code: 1, stdout: '', stderr: /no context "wrok"; it has: "work", "play"\n$/ };
  await assert.rejects(inHome(t).run('--context=wrok'), expected);
});
