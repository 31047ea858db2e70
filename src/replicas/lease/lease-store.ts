import type { V1Lease } from '@kubernetes/client-node';
import type { ApiClient } from '../../kube-client/api-client.ts';
import { Reflector, type Stored } from '../../kube-client/reflector.ts';
import type { Log } from '../../telemetry/log.ts';
import type { LeaseStore } from '../replica.ts';
import { GROUP_LABEL, leaseOf, leasesPath, REPORT_ANNOTATION, type GroupName } from './lease.ts';
import { readReport, type Report } from './report.ts';

const CALL_TIMEOUT_MS = 3000;
const MERGE_PATCH = 'application/merge-patch+json';

type Lease = Stored<V1Lease>;

export interface LeaseListener {
  /** Without a report if it is this replica's own, or unusable. */
  updated(name: string, report: Report | undefined): void;
  gone(name: string): void;
  /** Called once, when every Lease has been heard. */
  joined(): void;
}

/** Keeps this replica's report in a Lease of its own, and follows the Leases of its group. */
export class KubeLeaseStore implements LeaseStore {
  /** When this replica last read its own renewal back, as a Unix time. */
  lastSyncMs = 0;
  private readonly versionsByName = new Map<string, string>();
  private readonly ignored = new Set<string>();
  private readonly path: string;
  private renewal: Promise<unknown> = Promise.resolve();
  private lastAdvice: string | undefined;

  constructor(
    private readonly api: Pick<ApiClient, 'request' | 'stream'>,
    private readonly group: GroupName,
    private readonly ownName: string,
    private readonly log: Log,
  ) {
    this.path = leasesPath(group);
  }

  follow(listener: LeaseListener): void {
    const { group, api, log } = this;
    let hasJoined = false;
    const drop = (name: string): void => {
      this.ignored.delete(name);
      if (this.versionsByName.delete(name)) listener.gone(name);
    };
    new Reflector<Lease>(
      api,
      {
        description: `the Leases in ${group.namespace}`,
        path: this.path,
        labelSelector: `${GROUP_LABEL}=${group.name}`,
        listed: (leases) => {
          const names = new Set(leases.map(({ metadata }) => metadata.name));
          for (const name of this.versionsByName.keys()) if (!names.has(name)) drop(name);
          for (const lease of leases) this.read(lease, listener);
          if (!hasJoined) listener.joined();
          hasJoined = true;
        },
        changed: (lease) => this.read(lease, listener),
        deleted: ({ metadata }) => drop(metadata.name),
      },
      log,
    );
  }

  post(report: Report, done: (wasPosted: boolean) => void): void {
    this.renewal = this.renew(report).then(({ status, text }) => {
      this.noteOutcome(status, text);
      done(status >= 200 && status < 300);
    });
  }

  /** Only if the Lease is still as it was last read, so that one renewed meanwhile stays. */
  remove(name: string): void {
    const body = { preconditions: { resourceVersion: this.versionsByName.get(name) } };
    void this.call({ method: 'DELETE', path: `${this.path}/${name}`, body }).then(({ status }) => {
      if (status === 200) this.log.info({ lease: name }, 'removed the Lease of a silent replica');
    });
  }

  /** Gives this replica's seats back at once. It may post nothing afterwards, but still hears who else leaves. */
  async leave(): Promise<void> {
    await this.renewal;
    await this.call({ method: 'DELETE', path: `${this.path}/${this.ownName}` });
  }

  private read({ metadata }: Lease, listener: LeaseListener): void {
    const { name, resourceVersion, annotations } = metadata;
    if (this.versionsByName.get(name) === resourceVersion) return;
    this.versionsByName.set(name, resourceVersion);
    if (name === this.ownName) {
      this.lastSyncMs = Date.now();
      listener.updated(name, undefined);
      return;
    }
    const report = readReport(annotations?.[REPORT_ANNOTATION]);
    if (typeof report === 'string' && !this.ignored.has(name)) {
      this.ignored.add(name);
      this.log.warn({ lease: name }, 'ignoring a Lease that holds no report of this version');
    }
    if (report === 'foreign') listener.gone(name);
    else listener.updated(name, report === 'unusable' ? undefined : report);
  }

  private async renew(report: Report): Promise<{ status: number; text: string }> {
    const body = leaseOf(this.group, this.ownName, report);
    const path = `${this.path}/${this.ownName}`;
    const response = await this.call({ method: 'PATCH', path, body, contentType: MERGE_PATCH });
    return response.status === 404
      ? this.call({ method: 'POST', path: this.path, body })
      : response;
  }

  /** The status is 0 if no answer came. */
  private call(
    request: Omit<Parameters<ApiClient['request']>[0], 'timeoutMs'>,
  ): Promise<{ status: number; text: string }> {
    return this.api
      .request({ ...request, timeoutMs: CALL_TIMEOUT_MS })
      .catch((error: unknown) => ({ status: 0, text: String(error) }));
  }

  private noteOutcome(status: number, text: string): void {
    const advice = this.adviceFor(status);
    if (advice === this.lastAdvice) return;
    this.lastAdvice = advice;
    if (advice === undefined) this.log.info("renewing this replica's Lease again");
    else {
      this.log.warn(
        { status, cause: text.slice(0, 500) },
        `cannot renew this replica's Lease, so it keeps its last part of the seats; ${advice}`,
      );
    }
  }

  private adviceFor(status: number): string | undefined {
    const { namespace } = this.group;
    if (status >= 200 && status < 300) return undefined;
    if (status === 403)
      return `allow the proxy's user to create, patch and delete Leases in ${namespace}`;
    if (status === 404) return `create the namespace ${namespace}`;
    return 'check that the API server is up';
  }
}
