import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { UserError } from '../../src/util/errors.ts';
import { builtPath } from '../sandbox/package-paths.ts';
import { EVENKEEL_PATH, startProxy } from '../sandbox/proxy-process.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { mapConcurrently, type Admin } from '../testbed/admin.ts';
import type { TrafficPlan } from './demo-traffic.ts';

export const POLICY_NAMESPACE = 'evenkeel';
export const POLICY_NAME = 'evenkeel-policy';
const POLICY_FLAGS = [`--policy-configmap=${POLICY_NAMESPACE}/${POLICY_NAME}`];
/** The example policy's tenants, noisy one first. Each has a namespace and a group of its name. */
export const TEAMS = [
  { team: 'team-a', user: 'alice' },
  { team: 'team-b', user: 'bob' },
] as const;

const LISTED_SECRETS = 32;
const SECRET_BYTES = 8192;

/** Serves until interrupted, and prints what to try. */
export async function stayUp(sandbox: Sandbox, admin: Admin, signal: AbortSignal): Promise<void> {
  await furnishTeams(admin, signal);
  const { workspace } = sandbox;
  const tokenFile = workspace.write('operator-token', `${randomBytes(32).toString('hex')}\n`);
  const accessLog = join(workspace.directory, 'access.log');
  const proxy = await startProxy(sandbox, {
    flags: [...POLICY_FLAGS, `--operator-token-file=${tokenFile}`, `--access-log=${accessLog}`],
  });
  const kubectlAs = (user: string, namespace: string): string =>
    shellWords(
      sandbox.programPath('kubectl'),
      '--kubeconfig',
      sandbox.kubeconfigFor(user, proxy.url),
      '-n',
      namespace,
    );
  const tries = TEAMS.map(
    ({ team, user }) => `As ${user} of ${team}:
  ${kubectlAs(user, team)} create configmap hello
  ${kubectlAs(user, team)} get configmaps -v=8 2>&1 | grep -E 'X-Evenkeel-Tenant|Server-Timing'
`,
  );
  const shellFile = writeShellFile(sandbox, proxy.url, {
    TOKEN_FILE: tokenFile,
    ACCESS_LOG: accessLog,
  });
  process.stdout.write(`
Evenkeel is serving at ${proxy.url}. Try these in another terminal.

${tries.join('\n')}
Edit the shares, which apply at once:
  ${kubectlAs('admin', POLICY_NAMESPACE)} edit configmap ${POLICY_NAME}

See what each tenant has used:
  curl -s ${proxy.adminUrl}/metrics | grep work_seconds_total

Find a runaway controller and stop it (docs/operating.md has more):
  . ${shellWords(shellFile)}
  demo-traffic > /dev/null &
  evenkeel top team-a
  evenkeel brake set --user-agent runaway-operator --qps 1 --for 5m

Evenkeel's log follows. Ctrl-C stops everything.
`);
  proxy.child.stderr?.pipe(process.stderr);
  await once(proxy.child, 'exit', { signal });
  throw new UserError('Evenkeel has ended; its log is above.');
}

async function furnishTeams(admin: Admin, signal: AbortSignal): Promise<void> {
  const apiGroup = 'rbac.authorization.k8s.io';
  for (const { team } of TEAMS) {
    await admin.call('POST', `/apis/${apiGroup}/v1/namespaces/${team}/rolebindings`, {
      metadata: { name: 'team' },
      // `admin` and `edit` are empty without the controller that aggregates them.
      roleRef: { apiGroup, kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ apiGroup, kind: 'Group', name: team }],
    });
  }
  await mapConcurrently([...Array(LISTED_SECRETS).keys()], signal, (at) =>
    admin.call('POST', `/api/v1/namespaces/${TEAMS[0].team}/secrets`, {
      metadata: { name: `release-${at}` },
      data: { release: randomBytes(SECRET_BYTES).toString('base64') },
    }),
  );
}

/** A shell that reads it has the demo's programs, and is `admin` through the proxy. */
function writeShellFile(sandbox: Sandbox, url: string, paths: Record<string, string>): string {
  const { workspace } = sandbox;
  const [noisy, quiet] = TEAMS;
  const plan: TrafficPlan = {
    url,
    ca: sandbox.ca,
    noisy: { namespace: noisy.team, token: sandbox.tokenOf(noisy.user) },
    quiet: { namespace: quiet.team, token: sandbox.tokenOf(quiet.user) },
  };
  const planFile = workspace.write('traffic.json', JSON.stringify(plan));
  const programs = {
    evenkeel: [process.execPath, EVENKEEL_PATH],
    kubectl: [sandbox.programPath('kubectl')],
    'demo-traffic': [process.execPath, builtPath('bench/cli/demo-traffic.js'), planFile],
  };
  const scripts = Object.entries(programs).map(([name, words]) =>
    workspace.write(name, `#!/bin/sh\nexec ${shellWords(...words)} "$@"\n`),
  );
  for (const script of scripts) chmodSync(script, 0o700);
  const variables = {
    KUBECONFIG: sandbox.kubeconfigFor('admin', url),
    ALICE: sandbox.kubeconfigFor(noisy.user, url),
    BOB: sandbox.kubeconfigFor(quiet.user, url),
    ...paths,
  };
  const lines = Object.entries(variables).map(
    ([name, value]) => `export ${name}=${shellWords(value)}\n`,
  );
  return workspace.write(
    'demo.sh',
    `export PATH=${shellWords(workspace.directory)}:"$PATH"\n${lines.join('')}`,
  );
}

function shellWords(...words: readonly string[]): string {
  return words
    .map((word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`))
    .join(' ');
}
