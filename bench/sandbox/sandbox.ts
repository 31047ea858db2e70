import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { Agent } from 'undici';
import { issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import type { KeyPair } from '../../src/util/pem.ts';
import {
  REQUEST_TIMEOUT_MS,
  SandboxServer,
  type Response,
  type RestartOptions,
} from './api-server.ts';
import { apiServerFlags, startEtcd } from './control-plane.ts';
import { kubeconfigText, type Credential, type Endpoint } from './kubeconfig.ts';
import { locatePrograms } from './programs.ts';
import { makeServingFiles, type ServingFiles } from './serving-files.ts';
import { Workspace } from './workspace.ts';

export type { Response, SandboxServer };

export interface SandboxUser {
  readonly name: string;
  readonly groups?: readonly string[];
  readonly token?: string;
}

export interface SandboxOptions {
  /** Known by token, and allowed nothing until a role is bound. `admin` always exists. */
  readonly users?: readonly SandboxUser[];
  readonly serverFlags?: readonly string[];
  /** Keep an audit log of every request, at level Metadata. */
  readonly audit?: boolean;
  /** Off by default, as no controller makes the service accounts that pods would then need. */
  readonly serviceAccountAdmission?: boolean;
}

export interface KubectlResult {
  readonly status: number;
  readonly stdout: string;
  readonly stderr: string;
}

export interface KubectlOptions {
  /** A path; the admin's by default. */
  readonly kubeconfig?: string;
  readonly input?: string;
  readonly env?: NodeJS.ProcessEnv;
}

/** A real etcd and kube-apiserver on loopback. Where it says "the server", it means the first. */
export interface Sandbox {
  readonly servers: readonly [SandboxServer, ...SandboxServer[]];
  readonly url: string;
  /** PEM. It signs the serving pair and client certificates. */
  readonly ca: string;
  readonly caPath: string;
  /** That CA with its key. */
  readonly authority: KeyPair;
  /** A pair for 127.0.0.1 and localhost, which proxies and webhooks may serve with too. */
  readonly serving: ServingFiles;
  /** The path of the kubeconfig of `admin`, a member of system:masters. */
  readonly adminKubeconfig: string;
  readonly auditLogPath: string | undefined;
  readonly etcdPort: number;
  /** Files and processes put here go when the sandbox does. */
  readonly workspace: Workspace;
  serverPid(): number | undefined;
  programPath(name: string): string;
  tokenOf(user: string): string;
  /** Writes a kubeconfig and gives its path. A bare URL is checked against the sandbox's CA. */
  kubeconfigFor(user: string | Credential, server?: string | Endpoint): string;
  issueClientCertificate(user: {
    name: string;
    groups?: readonly string[];
    notAfter?: Date;
  }): Promise<KeyPair>;
  /** As `admin`. The body is sent as JSON; with PATCH, as a merge patch. */
  request(method: string, path: string, body?: unknown): Promise<Response>;
  kubectl(args: readonly string[], options?: KubectlOptions): Promise<KubectlResult>;
  killServer(signal?: NodeJS.Signals): Promise<void>;
  freezeServer(): void;
  thawServer(): void;
  /** Kills the server if it runs, and starts it on the same port, with these flags added. */
  restartServer(options?: RestartOptions): Promise<void>;
  /** Starts one more API server on the same etcd, and waits until it is ready. */
  addServer(options?: RestartOptions): Promise<SandboxServer>;
  stop(): Promise<void>;
}

const ADMIN: SandboxUser = { name: 'admin', groups: ['system:masters'] };

export async function startSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  const programPath = await locatePrograms();
  const workspace = new Workspace();
  try {
    const sandbox = await assemble(workspace, programPath, options);
    await sandbox.restartServer();
    return sandbox;
  } catch (error) {
    await workspace.close();
    throw error;
  }
}

async function assemble(
  workspace: Workspace,
  programPath: (name: string) => string,
  options: SandboxOptions,
): Promise<Sandbox> {
  const [etcdPort, { authority, serving }] = await Promise.all([
    startEtcd(workspace, programPath('etcd')),
    makeServingFiles(workspace),
  ]);
  const users = [ADMIN, ...(options.users ?? [])].map((user) => ({
    ...user,
    token: user.token ?? randomUUID(),
  }));
  const files = {
    caPath: workspace.write('ca.crt', authority.cert),
    certPath: serving.certPath,
    keyPath: serving.keyPath,
    tokensPath: workspace.write('tokens.csv', users.map(tokenFileLine).join('')),
  };
  const template = {
    workspace,
    program: programPath('kube-apiserver'),
    flags: [
      ...apiServerFlags(workspace, files),
      ...(options.serviceAccountAdmission ? [] : ['--disable-admission-plugins=ServiceAccount']),
      ...(options.serverFlags ?? []),
    ],
    etcdPort,
    keepsAuditLog: options.audit ?? false,
    adminToken: tokenOf(ADMIN.name),
    dispatcher: new Agent({ connect: { ca: authority.cert } }),
  };
  const first = await SandboxServer.onFreePort(template);
  const servers: [SandboxServer, ...SandboxServer[]] = [first];
  const { url } = first;

  function tokenOf(name: string): string {
    const user = users.find((candidate) => candidate.name === name);
    if (!user) throw new Error(`The sandbox was started without the user ${name}.`);
    return user.token;
  }

  function kubeconfigFor(user: string | Credential, target: string | Endpoint = url): string {
    const text = kubeconfigText(
      typeof target === 'string' ? { url: target, ca: authority.cert } : target,
      typeof user === 'string' ? { token: tokenOf(user) } : user,
    );
    return workspace.write(`kubeconfig-${randomUUID().slice(0, 8)}`, text);
  }

  const adminKubeconfig = kubeconfigFor(ADMIN.name);
  return {
    servers,
    url,
    ca: authority.cert,
    caPath: files.caPath,
    authority,
    serving,
    adminKubeconfig,
    auditLogPath: first.auditLogPath,
    etcdPort,
    workspace,
    programPath,
    tokenOf,
    kubeconfigFor,
    request: (method, path, body) => first.request(method, path, body),
    serverPid: () => first.pid,
    killServer: (signal) => first.kill(signal),
    freezeServer: () => first.freeze(),
    thawServer: () => first.thaw(),
    restartServer: (restartOptions) => first.restart(restartOptions),
    issueClientCertificate: ({ name, groups, notAfter }) =>
      issueCertificate(authority, {
        commonName: name,
        organizations: groups,
        usage: 'client',
        notAfter,
      }),
    kubectl: (args, { kubeconfig = adminKubeconfig, input, env } = {}) =>
      runToEnd(programPath('kubectl'), args, input, {
        ...process.env,
        KUBECONFIG: kubeconfig,
        KUBECACHEDIR: join(workspace.directory, 'kubectl-cache'),
        ...env,
      }),
    async addServer(startOptions) {
      const server = await SandboxServer.onFreePort(template);
      servers.push(server);
      await server.restart(startOptions);
      return server;
    },
    async stop() {
      await template.dispatcher.destroy();
      await workspace.close();
    },
  };
}

function tokenFileLine({ name, groups = [], token }: SandboxUser & { token: string }): string {
  const fields = [token, name, `uid-${name}`, ...(groups.length > 0 ? [groups.join(',')] : [])];
  return `${fields.map((field) => `"${field.replaceAll('"', '""')}"`).join(',')}\n`;
}

function runToEnd(
  program: string,
  args: readonly string[],
  input: string | undefined,
  env: NodeJS.ProcessEnv,
): Promise<KubectlResult> {
  const limits = { timeout: REQUEST_TIMEOUT_MS, maxBuffer: 64 * 2 ** 20 };
  return new Promise((resolve) => {
    const child = execFile(program, args, { env, ...limits }, (_error, stdout, stderr) =>
      resolve({ status: child.exitCode ?? -1, stdout, stderr }),
    );
    // kubectl may exit without reading its input.
    child.stdin?.on('error', () => undefined).end(input);
  });
}
