import type { Log } from '../telemetry/log.ts';
import { messageOf, UserError } from '../util/errors.ts';
import { followFiles } from '../util/files.ts';
import type { KeyPair } from '../util/pem.ts';
import { runPlugin } from './exec-plugin.ts';
import { readContext, type KubeContext } from './kubeconfig.ts';
import { filesOf, readSecret, type Secret } from './secret.ts';

const MIN_PLUGIN_PAUSE_MS = 1000;
const MAX_PLUGIN_BACKOFF_MS = 30_000;
const MAX_TIMER_MS = 2 ** 31 - 1;

export type ClientCredential = Pick<Credential, 'authorization' | 'certificate'> &
  Partial<Pick<Credential, 'noteRejected'>>;

/** The proxy's own credential. It renews itself in the background, so reading it never waits. */
export class Credential {
  private secret: Secret = {
    authorization: undefined,
    certificate: undefined,
    expiresAtMs: Infinity,
  };
  private readonly certificateListeners: (() => void)[] = [];
  private readonly stopped = new AbortController();
  private stopFollowing: (() => void) | undefined;
  /** Has the plug-in run early. Undefined while a run is due anyway, and without a plug-in. */
  private hurryPlugin: (() => void) | undefined;
  private pluginTimer: NodeJS.Timeout | undefined;

  private constructor(private readonly log: Log) {}

  /** `isAttended`: a person is there to answer a plug-in's login prompt. */
  static async load(context: KubeContext, log: Log, isAttended = false): Promise<Credential> {
    const credential = new Credential(log);
    const secret = readSecret(context.user);
    const { exec } = context.written.user ?? {};
    // As in client-go, a token or certificate in the entry wins over its plug-in.
    if (secret) {
      credential.secret = secret;
      credential.follow(context);
    } else if (exec) {
      const run = (): Promise<Secret> =>
        runPlugin(exec, context, credential.stopped.signal, isAttended);
      credential.secret = await run();
      credential.renewBeforeExpiry(run);
    } else {
      throw noCredential(context);
    }
    return credential;
  }

  /** The value of the `Authorization` header. */
  get authorization(): string | undefined {
    return this.secret.authorization;
  }

  get certificate(): KeyPair | undefined {
    return this.secret.certificate;
  }

  /** A connection, and a TLS session resumed from it, keeps its certificate: make new pools. */
  onCertificateChange(listener: () => void): void {
    this.certificateListeners.push(listener);
  }

  /** The API server answered 401 to this credential. */
  noteRejected(): void {
    this.hurryPlugin?.();
  }

  stop(): void {
    this.stopped.abort();
    this.stopFollowing?.();
    this.hurryPlugin = undefined;
    clearTimeout(this.pluginTimer);
  }

  private follow(context: KubeContext): void {
    const { files } = context;
    let { user } = context;
    const reload = (): void => {
      if (files.length > 0) {
        const latest = readContext(files, context.name);
        // One cluster's credential must never be shown to another.
        if (latest.cluster.server !== context.cluster.server) {
          throw new UserError('the kubeconfig now names another server; restart to use it');
        }
        user = latest.user;
      }
      const secret = readSecret(user);
      if (!secret) throw noCredential(context);
      this.adopt(secret);
    };
    this.stopFollowing = followFiles(() => [...files, ...filesOf(user)], reload, this.log);
  }

  private renewBeforeExpiry(run: () => Promise<Secret>, backoffMs = MIN_PLUGIN_PAUSE_MS): void {
    const remainingMs = this.secret.expiresAtMs - Date.now();
    const delayMs = Math.max(MIN_PLUGIN_PAUSE_MS, Math.min(MAX_TIMER_MS, remainingMs * 0.7));
    this.runPluginAfter(delayMs, run, backoffMs);
    if (delayMs <= backoffMs) return;
    this.hurryPlugin = () => this.runPluginAfter(backoffMs, run, backoffMs * 2);
  }

  private runPluginAfter(delayMs: number, run: () => Promise<Secret>, nextBackoffMs: number): void {
    const backoffMs = Math.min(nextBackoffMs, MAX_PLUGIN_BACKOFF_MS);
    const renew = async (): Promise<void> => {
      this.hurryPlugin = undefined;
      try {
        const isNew = this.adopt(await run());
        this.renewBeforeExpiry(run, isNew ? MIN_PLUGIN_PAUSE_MS : backoffMs);
      } catch (error) {
        if (this.stopped.signal.aborted) return;
        this.log.error(`${messageOf(error)} (the last credential stays in use)`);
        this.runPluginAfter(backoffMs, run, backoffMs * 2);
      }
    };
    this.hurryPlugin = undefined;
    clearTimeout(this.pluginTimer);
    this.pluginTimer = setTimeout(() => void renew(), delayMs).unref();
  }

  /** Returns whether it differs from the last. */
  private adopt(secret: Secret): boolean {
    const isNewCertificate = secret.certificate?.cert !== this.secret.certificate?.cert;
    const isNew = isNewCertificate || secret.authorization !== this.secret.authorization;
    this.secret = secret;
    if (isNewCertificate) for (const listener of this.certificateListeners) listener();
    if (isNew) this.log.info("renewed the proxy's own credential");
    return isNew;
  }
}

function noCredential({ name }: KubeContext): UserError {
  return new UserError(
    `the kubeconfig's context ${JSON.stringify(name)} has no credential; ` +
      'give its user a token, a tokenFile, a client certificate or an exec plug-in',
  );
}
