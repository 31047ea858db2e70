import type { ChildProcess } from 'node:child_process';
import { join } from 'node:path';
import { request, type Dispatcher } from 'undici';
import { auditFlags, startDaemon } from './control-plane.ts';
import { freePort } from './free-port.ts';
import { endProcess, type Workspace } from './workspace.ts';

export const REQUEST_TIMEOUT_MS = 60_000;

export interface Response {
  readonly status: number;
  readonly text: string;
}

export interface RestartOptions {
  /** Added to the sandbox's own, for this run. */
  readonly flags?: readonly string[];
  readonly etcdPort?: number;
}

/** What all API servers of a sandbox have in common. */
export interface ServerTemplate {
  readonly workspace: Workspace;
  readonly program: string;
  readonly flags: readonly string[];
  readonly etcdPort: number;
  readonly keepsAuditLog: boolean;
  readonly adminToken: string;
  /** Trusts the servers. */
  readonly dispatcher: Dispatcher;
}

/** One kube-apiserver, which keeps its port over restarts. */
export class SandboxServer {
  readonly url: string;
  readonly auditLogPath: string | undefined;
  private readonly template: ServerTemplate;
  private readonly port: number;
  private process: ChildProcess | undefined;

  static async onFreePort(template: ServerTemplate): Promise<SandboxServer> {
    return new SandboxServer(template, await freePort());
  }

  private constructor(template: ServerTemplate, port: number) {
    this.template = template;
    this.port = port;
    this.url = `https://127.0.0.1:${port}`;
    const { keepsAuditLog, workspace } = template;
    this.auditLogPath = keepsAuditLog ? join(workspace.directory, `audit-${port}.log`) : undefined;
  }

  get pid(): number | undefined {
    return this.process?.pid;
  }

  /** As `admin`. The body is sent as JSON; with PATCH, as a merge patch. */
  async request(method: string, path: string, body?: unknown): Promise<Response> {
    const response = await request(this.url + path, {
      dispatcher: this.template.dispatcher,
      method,
      headers: {
        authorization: `Bearer ${this.template.adminToken}`,
        'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      },
      body: body === undefined ? undefined : JSON.stringify(body),
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
    return { status: response.statusCode, text: await response.body.text() };
  }

  /** With SIGKILL unless told otherwise. Resolves once the process has ended. */
  async kill(signal?: NodeJS.Signals): Promise<void> {
    if (this.process) await endProcess(this.process, signal);
  }

  freeze(): void {
    this.process?.kill('SIGSTOP');
  }

  thaw(): void {
    this.process?.kill('SIGCONT');
  }

  /** Kills the server if it runs, starts it, and waits until it is ready. */
  async restart({ flags = [], etcdPort }: RestartOptions = {}): Promise<void> {
    await this.kill();
    const { workspace, program } = this.template;
    const allFlags = [
      `--secure-port=${this.port}`,
      `--etcd-servers=http://127.0.0.1:${etcdPort ?? this.template.etcdPort}`,
      ...(this.auditLogPath ? auditFlags(workspace, this.auditLogPath) : []),
      ...this.template.flags,
      ...flags,
    ];
    this.process = await startDaemon(workspace, program, allFlags, () => this.isReady());
  }

  private async isReady(): Promise<boolean> {
    // The server makes this namespace in the background, at times after it calls itself ready.
    for (const path of ['/readyz', '/api/v1/namespaces/default']) {
      if ((await this.request('GET', path)).status !== 200) return false;
    }
    return true;
  }
}
