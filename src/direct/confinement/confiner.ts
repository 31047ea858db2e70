import type { Brake } from '../../admission/brakes/brake.ts';
import type { Brakes } from '../../admission/brakes/brakes.ts';
import type { ApiClient } from '../../kube-client/api-client.ts';
import { postEvent } from '../../kube-client/events.ts';
import type { GroupName } from '../../replicas/lease/lease.ts';
import type { Log } from '../../telemetry/log.ts';
import type { Tenancy } from '../../tenancy/tenancy.ts';
import type { History } from '../../usage/history/history.ts';
import { quote } from '../../util/printable.ts';
import { mayConfineTenant, type Attributor } from '../sampling/attribution.ts';
import { ApfStore, type StoredConfinement } from './apf-store.ts';
import { brakedBy } from './braked.ts';
import {
  allAccountsIn,
  covers,
  homeOf,
  NO_CONFINEMENT,
  withinLimit,
  type Confined,
  type Confinement,
} from './confined.ts';
import { Judge, type LoadSample } from './judge.ts';

/** Someone may have deleted or edited the objects, and another replica may have written them. */
const REREAD_MS = 4000;
const NAMES_IN_A_MESSAGE = 5;

export interface ConfinerParts {
  readonly api: Pick<ApiClient, 'request'>;
  readonly group: GroupName | undefined;
  readonly tenancy: Tenancy;
  readonly attributor: Attributor;
  readonly brakes: Brakes;
  readonly history: Pick<History, 'note'>;
  readonly log: Log;
}

/** Carries out the judge's decisions and the brakes, and tells of each change. */
export class Confiner {
  /** Of parties, by this replica. */
  readonly counts = { confined: 0, released: 0 };
  private readonly store: ApfStore;
  private judge: Judge | undefined;
  private stored: StoredConfinement | undefined;
  private readMs = -Infinity;
  private ownUser = '';

  constructor(private readonly parts: ConfinerParts) {
    this.store = new ApfStore(parts.api, parts.group);
  }

  get schemaName(): string {
    return this.store.name;
  }

  get confined(): readonly Confined[] {
    return this.stored?.confined ?? [];
  }

  /** Whether there is something to watch closely. */
  get isAlert(): boolean {
    return this.judge?.isAlert === true || this.confined.some(({ brake }) => brake === undefined);
  }

  /** For a replica that leaves the writing to another. */
  async follow(): Promise<void> {
    this.judge = undefined;
    await this.read();
  }

  /** `seen` is missing while the server's requests cannot be told apart, and then nobody stays confined for its load. */
  async lead(
    seen: LoadSample | undefined,
    seenUsers: () => string[],
    ownUser: string,
  ): Promise<void> {
    const { brakes: allBrakes, tenancy, attributor } = this.parts;
    this.ownUser = ownUser;
    const before = await this.read();
    const forLoad = before.confined.filter(({ brake }) => brake === undefined);
    const judged = seen
      ? (this.judge ??= this.newJudge()).next({ ...before, confined: forLoad }, seen)
      : NO_CONFINEMENT;
    const { brakes } = allBrakes.state();
    const context = { tenancy, attributor, seenUsers: brakes.length > 0 ? seenUsers().sort() : [] };
    const braked = withinLimit(brakes.flatMap((brake) => brakedBy(brake, context)));

    const confined = [...judged.confined, ...braked].filter((each) => !covers(each, ownUser));
    await this.write(
      before,
      { confined, size: judged.confined.length > 0 ? judged.size : 1 },
      brakes,
    );
  }

  async releaseAll(): Promise<void> {
    this.judge = undefined;
    this.readMs = -Infinity;
    await this.write(await this.read(), NO_CONFINEMENT, []);
  }

  forget(): void {
    this.stored = undefined;
  }

  private newJudge(): Judge {
    const { tenancy, attributor } = this.parts;
    const mayConfineAllAccounts = (namespace: string, party: string): boolean => {
      const tenant = attributor.tenantOfAccountsIn(namespace);
      return (tenant?.parent ?? tenant)?.name === party && namespace !== homeOf(this.ownUser);
    };
    const mayStay = ({ tenant: name, user, party }: Confined): boolean => {
      const tenant = tenancy.tenantNamed(name);
      const home = homeOf(user);
      if (home !== undefined && user === allAccountsIn(home) && !mayConfineAllAccounts(home, party))
        return false;
      return (
        tenant !== undefined &&
        mayConfineTenant(tenant) &&
        attributor.attribute({ user, level: '', namespace: '' }).mayConfine
      );
    };
    return new Judge({ level: this.store.name, mayStay, mayConfineAllAccounts });
  }

  private async read(): Promise<StoredConfinement> {
    if (this.stored && performance.now() - this.readMs < REREAD_MS) return this.stored;
    this.stored = await this.store.read();
    this.readMs = performance.now();
    return this.stored;
  }

  private async write(
    before: StoredConfinement,
    after: Confinement,
    brakes: readonly Brake[],
  ): Promise<void> {
    try {
      this.stored = await this.store.write(before, after, brakes);
    } catch (error) {
      this.readMs = -Infinity;
      throw error;
    }
    const uid = (this.stored.objects.schema ?? before.objects.schema)?.metadata.uid;
    const missingFrom = (others: readonly Confined[]) => (each: Confined) =>
      !others.some((other) => covers(other, each.user));
    this.announce('confined', after.confined.filter(missingFrom(before.confined)), uid);
    this.announce('released', before.confined.filter(missingFrom(after.confined)), uid);
  }

  private announce(
    change: 'confined' | 'released',
    subjects: readonly Confined[],
    uid: string | undefined,
  ): void {
    const { api, log } = this.parts;
    for (const tenant of new Set(subjects.map((each) => each.tenant))) {
      const own = subjects.filter((each) => each.tenant === tenant);
      const users = own.slice(0, NAMES_IN_A_MESSAGE).map(({ user }) => user);
      const brake = own.find((each) => each.brake)?.brake;
      this.counts[change]++;
      log.warn({ tenant, users, count: own.length, brake }, `direct traffic ${change}`);
      const who =
        users.map(quote).join(', ') +
        (own.length > users.length ? ` and ${own.length - users.length} more` : '');
      const why = brake === undefined ? 'overloading the API server' : `the brake ${brake}`;
      const involvedObject = {
        apiVersion: 'flowcontrol.apiserver.k8s.io/v1',
        kind: 'FlowSchema',
        name: this.store.name,
        uid,
      };
      const event =
        change === 'confined'
          ? {
              type: 'Warning',
              reason: 'Confined',
              message: `Tenant ${quote(tenant)} is confined for ${why}: ${who}`,
            }
          : {
              type: 'Normal',
              reason: 'Released',
              message: `Tenant ${quote(tenant)} is released: ${who}`,
            };
      this.parts.history.note({ ...event, tenant });
      void postEvent(api, { ...event, involvedObject }, log);
    }
  }
}
