import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { usageOf } from '../../bench/run/process-usage.ts';
import { builtPath } from '../../bench/sandbox/package-paths.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';

const importOf = (file) => `await import(${JSON.stringify(builtPath(`bench/sandbox/${file}`))})`;

/** Runs a program that prints what it has made, ends it, and waits for all of that to be gone. */
async function checkCleanUp(t, program, end) {
  const owner = spawn(process.execPath, ['--input-type=module', '--eval', program], {
    stdio: ['pipe', 'pipe', 'ignore'],
    detached: true,
  });
  t.after(() => owner.kill('SIGKILL'));
  const { value } = await createInterface(owner.stdout)[Symbol.asyncIterator]().next();
  const { directory, pid, etcdUrl } = JSON.parse(value);
  const answers = () => etcdUrl && fetch(etcdUrl).then(Boolean, () => false);
  assert.ok(existsSync(directory) && usageOf(pid) && (await answers()) !== false);

  end(owner);
  await waitUntil('the folder to go', () => !existsSync(directory));
  await waitUntil('the processes to end', async () => !usageOf(pid) && !(await answers()));
}

test('a sandbox goes with an owner that is killed, even if its server is frozen', (t) => {
  const program = `
    const sandbox = await (${importOf('sandbox.js')}).startSandbox();
    sandbox.freezeServer();
    const etcdUrl = 'http://127.0.0.1:' + sandbox.etcdPort + '/health';
    const { directory } = sandbox.workspace;
    console.log(JSON.stringify({ directory, pid: sandbox.serverPid(), etcdUrl }));`;
  return checkCleanUp(t, program, (owner) => owner.kill('SIGKILL'));
});

const ENDINGS = {
  'Ctrl-C, which goes to the whole process group': (owner) => process.kill(-owner.pid, 'SIGINT'),
  SIGTERM: (owner) => owner.kill('SIGTERM'),
  SIGHUP: (owner) => owner.kill('SIGHUP'),
  'an uncaught error': (owner) => owner.stdin.write('\n'),
};

for (const [name, end] of Object.entries(ENDINGS)) {
  test(`a workspace is cleaned up after ${name}`, (t) => {
    const program = `
      const workspace = new (${importOf('workspace.js')}).Workspace();
      const { pid } = workspace.spawn('sleep', ['200'], { stdio: 'ignore' });
      process.stdin.on('data', () => { throw new Error('crash'); });
      console.log(JSON.stringify({ directory: workspace.directory, pid }));`;
    return checkCleanUp(t, program, end);
  });
}

test('with no programs and no installer, it says how to get them', async () => {
  const program = builtPath('bench/sandbox/programs.js');
  const child = spawn(
    process.execPath,
    ['--eval', `import(${JSON.stringify(program)}).then((it) => it.locatePrograms())`],
    { env: { PATH: '', XDG_CACHE_HOME: '/nonexistent' } },
  );
  let stderr = '';
  child.stderr.on('data', (chunk) => (stderr += chunk));
  await once(child, 'close');
  assert.match(stderr, /put etcd and kube-apiserver on \$PATH .* or install micromamba/);
});
