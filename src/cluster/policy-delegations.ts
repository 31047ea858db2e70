import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { formatFault } from '../policy/fault.ts';
import { delegationOf, type Delegation, type Policy } from '../policy/policy.ts';
import type { Reading } from '../policy/read-document.ts';
import { delegatedKeyAmong } from '../policy/read-policy.ts';
import type { DelegatedEntries } from '../policy/schema.ts';
import type { SubTenantEntry } from '../policy/tenant-schema.ts';
import type { Log } from '../telemetry/log.ts';
import type { ApiClient } from './api-client.ts';
import { ListWatch } from './list-watch.ts';
import { configMapNameOf, contentOf, oneConfigMap, type ConfigMap } from './policy-configmap.ts';
import { PolicyEvents } from './policy-events.ts';
import { PolicyReader } from './policy-reader.ts';

/** However fast a tenant edits its ConfigMap, it causes no more readings, log lines or Events than this. */
const READING_INTERVAL_MS = 500;
/** Each watch begins with a TLS handshake, and a thousand at once would hold up requests. */
const START_INTERVAL_MS = 10;
/** Longer than for the policy, as there may be a thousand to renew. */
const WATCH_SECONDS = 60;
const MAX_LOGGED_FAULTS = 3;

export interface DelegationListener {
  setDelegated(tenant: string, source: string, entries: readonly SubTenantEntry[]): void;
}

interface Parts {
  readonly api: ApiClient;
  readonly listener: DelegationListener;
  readonly reader: PolicyReader;
  readonly log: Log;
}

/** Follows the `tenantsFrom` ConfigMap of each tenant that has one. */
export class Delegations {
  readonly #parts: Parts;
  #byTenant = new Map<string, DelegatedConfigMap>();

  constructor(api: ApiClient, listener: DelegationListener, log: Log) {
    this.#parts = { api, listener, log, reader: new PolicyReader() };
  }

  get byTenant(): ReadonlyMap<string, { readonly isGood: boolean }> {
    return this.#byTenant;
  }

  follow({ tenants }: Policy): void {
    const earlier = this.#byTenant;
    this.#byTenant = new Map();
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
        configMap = new DelegatedConfigMap(this.#parts, source, delegationOf(tenant), delayMs);
      }
      this.#byTenant.set(name, configMap);
    }
    for (const configMap of earlier.values()) configMap.stop();
  }
}

/** A bad version leaves the last good one in force. With no ConfigMap there are no sub-tenants. */
class DelegatedConfigMap {
  /** False until it has been read, so that one that the proxy may not read shows up. */
  isGood = false;
  readonly #events: PolicyEvents;
  readonly #stopping = new AbortController();
  readonly #start: NodeJS.Timeout;
  #watch: ListWatch<ConfigMap> | undefined;
  #newest: { readonly configMap: ConfigMap | undefined } | undefined;
  #isStale = false;
  #isReading = false;

  constructor(
    private readonly parts: Parts,
    readonly source: string,
    private delegation: Delegation,
    delayMs: number,
  ) {
    const { api, log } = parts;
    const name = configMapNameOf(source);
    this.#events = new PolicyEvents(
      api,
      name,
      `The list of sub-tenants of ${delegation.parent}`,
      log,
    );
    const collection = oneConfigMap(name, (configMap) => this.#see(configMap));
    this.#start = setTimeout(() => {
      this.#watch = new ListWatch(api, { ...collection, watchSeconds: WATCH_SECONDS }, log);
    }, delayMs);
  }

  keepWithin(delegation: Delegation): void {
    if (isDeepStrictEqual(delegation, this.delegation)) return;
    this.delegation = delegation;
    // Not now, as a policy may change this for a thousand tenants at once.
    if (this.#newest) void this.#readUntilCurrent(Math.random() * READING_INTERVAL_MS);
  }

  stop(): void {
    clearTimeout(this.#start);
    this.#watch?.stop();
    this.#stopping.abort();
    this.parts.listener.setDelegated(this.delegation.parent, this.source, []);
  }

  #see(configMap: ConfigMap | undefined): void {
    const essence = (version: ConfigMap | undefined): unknown[] => [
      version?.metadata.uid,
      version?.data,
      version?.binaryData,
    ];
    if (this.#newest && isDeepStrictEqual(essence(configMap), essence(this.#newest.configMap)))
      return;
    this.#newest = { configMap };
    void this.#readUntilCurrent(0);
  }

  async #readUntilCurrent(delayMs: number): Promise<void> {
    this.#isStale = true;
    if (this.#isReading) return;
    this.#isReading = true;
    await sleep(delayMs);
    while (this.#takeStaleness()) {
      await this.#apply(this.#newest?.configMap);
      await sleep(READING_INTERVAL_MS);
    }
    this.#isReading = false;
  }

  #takeStaleness(): boolean {
    const wasStale = this.#isStale;
    this.#isStale = false;
    return wasStale;
  }

  async #apply(configMap: ConfigMap | undefined): Promise<void> {
    const { listener, log } = this.parts;
    const { source, delegation } = this;
    const key = delegatedKeyAmong(Object.keys({ ...configMap?.data, ...configMap?.binaryData }));
    const reading = configMap ? await this.#read(configMap, key) : { value: { tenants: [] } };
    if (reading === undefined || this.#stopping.signal.aborted) return;

    const tenant = delegation.parent;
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
    this.#events.report(configMap?.metadata.uid, faults);
  }

  async #read(configMap: ConfigMap, key: string): Promise<Reading<DelegatedEntries> | undefined> {
    const content = contentOf(configMap, key);
    if (!Buffer.isBuffer(content))
      return { faults: [{ line: undefined, message: content.problem }] };
    return this.parts.reader.readDelegated(content, this.delegation, this.#stopping.signal);
  }
}
