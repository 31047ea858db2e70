import { LRUCache } from 'lru-cache';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { DEFAULT_TARGET_SLOWDOWN } from '../concurrency/controller.ts';
import type { DirectTrafficMode } from '../policy/policy.ts';
import { IDLE_RENEWAL_MS } from '../replicas/membership.ts';
import { LEAST_WORKERS } from '../scheduler/shares.ts';
import type { BrakeScope, DirectUser, DirectView } from '../telemetry/activity/direct-view.ts';
import type { RoutedUsers } from '../telemetry/activity/routed-users.ts';
import type { ApiServer } from '../upstream/servers/api-server.ts';
import { serverProbes } from '../upstream/servers/probe.ts';
import type { ServerSet } from '../upstream/servers/server-set.ts';
import type { History } from '../usage/history/history.ts';
import { ignore, messageOf } from '../util/errors.ts';
import { ApfRefusal } from './confinement/apf-store.ts';
import { effectOfBrake } from './confinement/braked.ts';
import { allAccountsIn, covers, homeOf } from './confinement/confined.ts';
import { Confiner, type ConfinerParts } from './confinement/confiner.ts';
import { LatencyMeter } from './confinement/latency-meter.ts';
import { noteKeyOf, type RoutedNote } from './routed-note.ts';
import { Attributor } from './sampling/attribution.ts';
import { DumpReader, type DumpRow } from './sampling/dump.ts';
import { sampleServers, type Sampled } from './sampling/sample-servers.ts';
import { DirectUsage, directWorkIn, loadsOf, seatsOf, type UserLoad } from './sampling/usage.ts';

const INTERVAL_MS = 2000;
/** While the server is overloaded, or someone is confined. */
const ALERT = { intervalMs: 600, probes: 5 };
/** Each failed try is a line in the audit log. */
const BLIND_INTERVAL_MS = 30_000;
const MAX_FOLLOWER_INTERVAL_MS = 12_000;
/** For the Leases of replicas that stop at the same time to be gone too. */
const OTHERS_LEAVE_MS = 500;
/** A sample waits so long to be judged, until all that was routed at its time is known. */
const SETTLE_MS = { alone: 500, inGroup: IDLE_RENEWAL_MS + 1000 };
const MAX_TENANT_SERIES = 1000;
const SELF_REVIEW = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
const selfSchema = z.object({ status: z.object({ userInfo: z.object({ username: z.string() }) }) });

export interface DirectTrafficParts extends Omit<ConfinerParts, 'attributor'> {
  readonly servers: ServerSet;
  readonly routed: RoutedUsers;
  readonly history: Pick<History, 'chargeDirect' | 'note'>;
  /** Undefined outside a replica group. */
  readonly replicas: () => Replicas | undefined;
}

export interface Replicas {
  readonly name: string;
  /** It knows the others, and they can still hear of it. */
  readonly isInTouch: boolean;
  /** `routed` is missing from a replica of version 0.1.0. */
  peers(): readonly { readonly name: string; readonly routed?: RoutedNote | undefined }[];
}

/** Samples who is in the API servers, in every replica. In one of them it also confines. */
export class DirectTraffic implements DirectView {
  readonly confiner: Confiner;
  private readonly attributor: Attributor;
  private readonly reader: DumpReader;
  private readonly usage = new DirectUsage();
  private readonly meters = new WeakMap<ApiServer, LatencyMeter>();
  private readonly problems = new Map<'see' | 'confine', string>();
  private sampledMs = performance.now();
  private loads: UserLoad[] = [];
  /** These two are kept by the replica that writes, so that the group counts direct work once. */
  private slowdown = 1;
  readonly workSecondsByTenant = new LRUCache<string, number>({ max: MAX_TENANT_SERIES });
  private ownUser: string | undefined;
  /** Objects may be left from before the key was turned off, or before this process began. */
  private mayHaveObjects = true;
  private wake = new AbortController();
  private isStopped = false;
  private round = Promise.resolve();

  constructor(private readonly parts: DirectTrafficParts) {
    this.attributor = new Attributor(parts.tenancy, parts.routed);
    this.confiner = new Confiner({ ...parts, attributor: this.attributor });
    this.reader = new DumpReader(this.confiner.schemaName);
    parts.brakes.onChange(() => this.mode === 'confine' && this.wake.abort());
  }

  get mode(): DirectTrafficMode {
    return this.parts.tenancy.index.policy.directTraffic ?? 'report';
  }

  get problem(): string | undefined {
    return [...this.problems.values()].join('; ') || undefined;
  }

  get isServerOverloaded(): boolean {
    return this.mode !== 'ignore' && this.isWriter && this.slowdown > 2 * this.targetSlowdown;
  }

  get routedRatio(): number | undefined {
    return this.usage.routedRatio(performance.now());
  }

  seatsByTenant(): Map<string, number> {
    return this.usage.seatsByTenant(performance.now());
  }

  confinedByTenant(): Map<string, number> {
    const counts = new Map<string, number>();
    for (const { tenant } of this.confiner.confined)
      counts.set(tenant, (counts.get(tenant) ?? 0) + 1);
    return counts;
  }

  isConfined(user: string): boolean {
    return this.confiner.confined.some((each) => covers(each, user));
  }

  users(): DirectUser[] {
    const confined = new Set(this.confiner.confined.map(({ user }) => user));
    const isConfined = (user: string): boolean =>
      confined.has(user) || confined.has(allAccountsIn(homeOf(user) ?? ''));
    return this.usage
      .users(performance.now())
      .map((seen) => ({ ...seen, confined: isConfined(seen.user) }));
  }

  tenantOf(user: string): string {
    return this.attributor.attribute({ user, level: '', namespace: '' }).tenant.name;
  }

  effectOf(brake: BrakeScope): string {
    const problem = this.problems.get('confine');
    return problem ? `Direct traffic is not held: ${problem}.` : effectOfBrake(brake, this.mode);
  }

  /** Call once the policy is known. Never rejects. */
  async run(): Promise<void> {
    while (!this.isStopped) {
      const startMs = performance.now();
      const { signal } = (this.wake = new AbortController());
      this.round = this.takeRound().catch((error: unknown) => this.fail(error));
      await this.round;
      const pauseMs = Math.max(0, startMs + this.intervalMs - performance.now());
      await sleep(pauseMs, undefined, { signal, ref: false }).catch(ignore);
    }
  }

  /** Call after leaving the group. The last replica to go leaves nobody confined, as there would be nobody to release them. */
  async stop(): Promise<void> {
    this.isStopped = true;
    if (this.mode !== 'confine') return;
    await Promise.all([this.round, this.peers.length > 0 && sleep(OTHERS_LEAVE_MS)]);
    if (this.peers.length > 0) return;
    await this.confiner.releaseAll().catch((error: unknown) => this.fail(error));
  }

  private get targetSlowdown(): number {
    return this.parts.tenancy.index.policy.targetSlowdown ?? DEFAULT_TARGET_SLOWDOWN;
  }

  private get peers(): ReturnType<Replicas['peers']> {
    return this.parts.replicas()?.peers() ?? [];
  }

  /** All replicas know the same names, and agree without an election. */
  get isWriter(): boolean {
    const replicas = this.parts.replicas();
    if (replicas === undefined) return true;
    return (
      replicas.isInTouch &&
      replicas.peers().every(({ name, routed }) => !routed || name > replicas.name)
    );
  }

  /** The other replicas together sample as often as the writer does. */
  private get intervalMs(): number {
    if (!this.isWriter)
      return Math.min(MAX_FOLLOWER_INTERVAL_MS, INTERVAL_MS * Math.max(1, this.peers.length));
    if (this.mode !== 'confine') return this.problems.has('see') ? BLIND_INTERVAL_MS : INTERVAL_MS;
    return this.confiner.isAlert ? ALERT.intervalMs : INTERVAL_MS;
  }

  private async takeRound(): Promise<void> {
    const { confiner, mode } = this;
    const { isWriter, targetSlowdown } = this;
    if (mode !== 'confine') await this.cleanUp();
    if (mode === 'ignore') {
      this.sampledMs = performance.now();
      this.problems.delete('see');
      return;
    }
    this.ownUser ??= await this.askOwnUser().catch((error: unknown) => {
      this.take({});
      throw error;
    });
    const servers = this.parts.servers.inUse;
    const [sampled, latenciesMs] = await Promise.all([
      sampleServers(servers, this.reader),
      Promise.all(
        isWriter && (mode === 'confine' || !this.problems.has('see'))
          ? servers.map((server) =>
              this.meterOf(server).measure(confiner.isAlert ? ALERT.probes : 1),
            )
          : [],
      ),
    ]);
    const rows = this.take(sampled);
    const isIdle =
      rows !== undefined && seatsOf(rows) <= LEAST_WORKERS && confiner.confined.length === 0;
    const [latency] = servers
      .flatMap((server, at) =>
        latenciesMs[at] === undefined ? [] : this.meterOf(server).judge(latenciesMs[at], isIdle),
      )
      .sort((a, b) => b.slowdown - a.slowdown);
    this.slowdown = latency?.slowdown ?? 1;
    if (mode !== 'confine') return;
    this.mayHaveObjects = true;
    if (!isWriter) return confiner.follow().then(() => this.note('confine', undefined));

    const isBlind = this.problems.has('see');
    // A server that has given no answer this time shows nothing either way.
    if (!isBlind && (rows === undefined || latency === undefined)) return;
    const seen = isBlind
      ? undefined
      : latency && { nowMs: performance.now(), loads: this.loads, latency, targetSlowdown };
    await confiner.lead(seen, () => this.users().map(({ user }) => user), this.ownUser);
    this.note('confine', undefined);
  }

  /** Gives the rows of all but the proxy itself. */
  private take(sampled: Sampled): DumpRow[] | undefined {
    const { peers } = this;
    const silent = peers.find(({ routed }) => !routed);
    if (!('rows' in sampled) || silent) {
      const problem =
        'rows' in sampled
          ? 'a replica of version 0.1.0 does not say what it routes'
          : sampled.problem;
      const isLasting = performance.now() - this.sampledMs > BLIND_INTERVAL_MS;
      if (problem ?? isLasting)
        this.note('see', problem ?? 'the API server gives no usable answer');
      return undefined;
    }
    this.note('see', undefined);
    const seconds = Math.min(BLIND_INTERVAL_MS, performance.now() - this.sampledMs) / 1000;
    this.sampledMs = performance.now();
    const rows = sampled.rows.filter(({ user }) => user !== this.ownUser);
    const settleMs = peers.length > 0 ? SETTLE_MS.inGroup : SETTLE_MS.alone;
    setTimeout(() => this.record(this.loadsOf(rows), seconds), settleMs).unref();
    // The judge cannot wait. It acts only on an overload that lasts, by when the replicas have reported.
    this.loads = this.loadsOf(rows);
    return rows;
  }

  private record(loads: readonly UserLoad[], seconds: number): void {
    this.usage.add(loads, performance.now());
    const { workSecondsByTenant: totals } = this;
    for (const [who, workSeconds] of this.isWriter
      ? directWorkIn(loads, this.slowdown, seconds)
      : []) {
      this.parts.history.chargeDirect(who, workSeconds);
      totals.set(who.tenant, (totals.get(who.tenant) ?? 0) + workSeconds);
    }
  }

  private loadsOf(rows: readonly DumpRow[]): UserLoad[] {
    const { peers } = this;
    return loadsOf(rows, this.attributor, (user) => {
      const key = noteKeyOf(user);
      return peers.reduce(
        (sum, { routed }) => sum + (routed?.[key] ?? 0),
        this.parts.routed.peakOf(user),
      );
    });
  }

  private async cleanUp(): Promise<void> {
    this.problems.delete('confine');
    if (!this.isWriter) this.confiner.forget();
    if (!this.isWriter || !this.mayHaveObjects) return;
    await this.confiner.releaseAll().catch((error: unknown) => {
      // Without the right to them, or with another's in their place, there are none of ours.
      if (!(error instanceof ApfRefusal)) throw error;
      this.confiner.forget();
    });
    this.mayHaveObjects = false;
  }

  private async askOwnUser(): Promise<string> {
    const path = `/apis/${SELF_REVIEW.apiVersion}/selfsubjectreviews`;
    const { text } = await this.parts.api.request({
      method: 'POST',
      path,
      body: SELF_REVIEW,
      timeoutMs: BLIND_INTERVAL_MS,
    });
    return selfSchema.parse(JSON.parse(text)).status.userInfo.username;
  }

  private meterOf(server: ApiServer): LatencyMeter {
    const meter = this.meters.get(server) ?? new LatencyMeter(serverProbes(server));
    this.meters.set(server, meter);
    return meter;
  }

  private fail(error: unknown): void {
    if (error instanceof ApfRefusal) this.note('confine', error.message);
    else this.parts.log.debug({ cause: messageOf(error) }, 'a look at direct traffic failed');
  }

  /** Says it once. */
  private note(action: 'see' | 'confine', problem: string | undefined): void {
    if (problem === undefined) return void this.problems.delete(action);
    if (!this.problems.has(action))
      this.parts.log.warn(`cannot ${action} direct traffic: ${problem}`);
    this.problems.set(action, problem);
  }
}
