import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { ApiClient } from '../../kube-client/api-client.ts';
import { Reflector } from '../../kube-client/reflector.ts';
import type { Log } from '../../telemetry/log.ts';
import { formatFault } from '../fault.ts';
import { delegationOf, type Delegation, type Policy } from '../policy.ts';
import { delegatedKeyAmong, MAX_DELEGATED_BYTES } from '../read-policy.ts';
import type { DelegatedEntries } from '../schema/policy-schema.ts';
import type { SubTenantEntry } from '../schema/tenant-schema.ts';
import type { ParseResult } from '../yaml/read-document.ts';
import { configMapNameOf, contentOf, oneConfigMap, type ConfigMap } from './configmap.ts';
import { PolicyEvents } from './events.ts';
import { FOR_TENANTS, PolicyReader } from './reader.ts';
import type { PolicyContent } from './updates.ts';

/** However fast a tenant edits its ConfigMap, it causes no more readings, log lines or Events than this. */
const READING_INTERVAL_MS = 500;
/** All tenants' lists share one thread, so a long one rests about ten times what its reading can take. */
const REST_MS_PER_BYTE = 1 / 16;
/** A ConfigMap may hold 1 MiB beside the list, and each version of it is parsed between requests. */
const MAX_LENGTH_PER_WATCH = 1024 * 1024;
/** Each watch begins with a TLS handshake, and a thousand at once would hold up requests. */
const START_INTERVAL_MS = 10;
const MAX_LOGGED_FAULTS = 3;

export interface DelegationListener {
  setDelegated(tenant: string, source: string, entries: readonly SubTenantEntry[]): void;
}

/** What matters of one version of a ConfigMap. */
interface Version {
  readonly uid: string | undefined;
  readonly key: string;
  /** Undefined if there is no such ConfigMap. */
  readonly content: PolicyContent | undefined;
}

interface Parts {
  readonly api: ApiClient;
  readonly listener: DelegationListener;
  readonly reader: PolicyReader;
  readonly log: Log;
}

/** Follows the `tenantsFrom` ConfigMap of each tenant that has one. */
export class Delegations {
  private readonly parts: Parts;
  byTenant = new Map<string, DelegatedConfigMap>();

  constructor(api: ApiClient, listener: DelegationListener, log: Log) {
    this.parts = { api, listener, log, reader: new PolicyReader(FOR_TENANTS) };
  }

  follow({ tenants }: Policy): void {
    const earlier = this.byTenant;
    this.byTenant = new Map();
    const peers = tenants.filter(({ tenantsFrom }) => tenantsFrom !== undefined).length;
    let started = 0;
    for (const tenant of tenants) {
      const { name, tenantsFrom: source } = tenant;
      if (source === undefined) continue;
      let configMap = earlier.get(name);
      if (configMap?.source === source) {
        earlier.delete(name);
        configMap.keepWithin(delegationOf(tenant));
      } else {
        const delayMs = START_INTERVAL_MS * started++;
        configMap = new DelegatedConfigMap(this.parts, source, delegationOf(tenant), {
          delayMs,
          peers,
        });
      }
      this.byTenant.set(name, configMap);
    }
    for (const configMap of earlier.values()) configMap.stop();
  }
}

/** A bad version leaves the last good one in force. With no ConfigMap there are no sub-tenants. */
class DelegatedConfigMap {
  /** False until it has been read, so that one that the proxy may not read shows up. */
  isGood = false;
  private readonly events: PolicyEvents;
  private readonly stopping = new AbortController();
  private readonly start: NodeJS.Timeout;
  private watch: Reflector<ConfigMap> | undefined;
  private newest: Version | undefined;
  private unread: Version | undefined;
  private isReading = false;

  constructor(
    private readonly parts: Parts,
    readonly source: string,
    private delegation: Delegation,
    { delayMs, peers }: { delayMs: number; peers: number },
  ) {
    const { api, log } = parts;
    const name = configMapNameOf(source);
    this.events = new PolicyEvents(
      api,
      name,
      `The list of sub-tenants of ${delegation.parent}`,
      log,
    );
    const collection = oneConfigMap(name, (configMap) => this.see(configMap));
    this.start = setTimeout(() => {
      this.watch = new Reflector(
        api,
        { ...collection, peers, maxLengthPerWatch: MAX_LENGTH_PER_WATCH },
        log,
      );
    }, delayMs);
  }

  keepWithin(delegation: Delegation): void {
    if (isDeepStrictEqual(delegation, this.delegation)) return;
    this.delegation = delegation;
    void this.readSoon();
  }

  stop(): void {
    clearTimeout(this.start);
    this.watch?.stop();
    this.stopping.abort();
    this.parts.listener.setDelegated(this.delegation.parent, this.source, []);
  }

  private see(configMap: ConfigMap | undefined): void {
    const version = versionOf(configMap);
    if (isDeepStrictEqual(version, this.newest)) return;
    this.newest = version;
    void this.readSoon();
  }

  private async readSoon(): Promise<void> {
    this.unread = this.newest;
    if (this.isReading) return;
    this.isReading = true;
    for (let version = this.unread; version !== undefined; version = this.unread) {
      this.unread = undefined;
      await this.apply(version);
      const bytes = Buffer.isBuffer(version.content) ? version.content.length : 0;
      await sleep(Math.max(READING_INTERVAL_MS, bytes * REST_MS_PER_BYTE));
    }
    this.isReading = false;
  }

  private async apply({ uid, key, content }: Version): Promise<void> {
    const { listener, log } = this.parts;
    const { source } = this;
    const tenant = this.delegation.parent;
    const reading = await this.read(content);
    if (reading === undefined || this.stopping.signal.aborted) return;

    const faults =
      'faults' in reading ? reading.faults.map((fault) => formatFault(key, fault)) : [];
    if ('value' in reading) {
      listener.setDelegated(tenant, source, reading.value.tenants);
      log.info({ source, tenant, subTenants: reading.value.tenants.length }, 'sub-tenants applied');
    } else {
      log.warn(
        { source, tenant, faults: faults.slice(0, MAX_LOGGED_FAULTS) },
        'sub-tenants rejected; the last good ones stay in force',
      );
    }
    this.isGood = faults.length === 0;
    this.events.report(uid, faults);
  }

  private async read(
    content: Version['content'],
  ): Promise<ParseResult<DelegatedEntries> | undefined> {
    if (content === undefined) return { value: { tenants: [] } };
    if (!Buffer.isBuffer(content))
      return { faults: [{ line: undefined, message: content.problem }] };
    return this.parts.reader.read(
      { bytes: content, delegation: this.delegation },
      this.stopping.signal,
    );
  }
}

function versionOf(configMap: ConfigMap | undefined): Version {
  const key = delegatedKeyAmong(
    Object.keys(configMap?.data ?? {}).concat(Object.keys(configMap?.binaryData ?? {})),
  );
  let content = configMap && contentOf(configMap, key);
  // One byte too many is enough to refuse it, and a thousand megabytes are not kept.
  if (Buffer.isBuffer(content)) content = Buffer.from(content.subarray(0, MAX_DELEGATED_BYTES + 1));
  return { uid: configMap?.metadata.uid, key, content };
}
