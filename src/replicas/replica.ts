import type { Admission } from '../admission/admission.ts';
import { LEAST_HEADROOM_REQUESTS } from '../scheduler/seats.ts';
import { rounded } from '../telemetry/activity/tenant-activity.ts';
import type { Clock } from '../util/clock.ts';
import { DemandMeter, openCountsOf } from './allocation/demand.ts';
import { splitSeats, type Split } from './allocation/split.ts';
import { countVotes, type LimitEstimate, type Vote } from './allocation/vote.ts';
import { REPORT_VERSION, type OperatorNotes, type Report } from './lease/report.ts';
import { IDLE_RENEWAL_MS, Membership, type Peer } from './membership.ts';

const BUSY_RENEWAL_MS = 1000;
/** Every renewal reaches every replica, so a large group renews less often. */
const RENEWAL_MS_PER_REPLICA = 60;
const SPLITS_PER_RENEWAL = 4;
/** Changes of this size are not kept for the next regular renewal. */
const CHANGE_PART = 0.1;
const CHANGE_ESTIMATE_RATIO = 1.25;
/** A dead voter loses its vote long before its seats. */
const VOTE_LAPSES_MS = IDLE_RENEWAL_MS + 1000;
/** A drain lasts as long as the requests in the server, but nobody's queue should run out meanwhile. */
const MAX_PAUSE_MS = 10_000;
/** After an outage the others report no demand until their clients have tried again. */
const CLIENTS_RETURN_MS = 2000;
/** For a quiet tenant that shares its replica with a flood of few shares. */
const LEAST_OF_EVEN_HEADROOM = 0.25;
const MOST_OF_EVEN_HEADROOM = 3;
const ONE_TENANT_HEADROOM_PART = 1 / 8;
/** Its multiples spread evenly between whole numbers. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/** Where replicas leave their reports for each other. */
export interface LeaseStore {
  /** Calls back once. */
  post(report: Report, done: (wasPosted: boolean) => void): void;
  remove(name: string): void;
}

export interface ReplicaOptions {
  readonly name: string;
  readonly admission: Pick<Admission, 'controller' | 'takeLoads' | 'setGroupAllocation'>;
  readonly leases: LeaseStore;
  readonly clock: Clock;
  /** It alone stands before its API server, so it shares no seats. */
  readonly hasOwnServer?: boolean | undefined;
  /** Called for each renewal, with the size of the group. */
  readonly notes: (replicas: number) => OperatorNotes;
}

/** One member of a group: reports its demand, reads the others', and takes its part of the seats. */
export class Replica {
  private readonly membership = new Membership();
  private readonly meter = new DemandMeter();
  private demand: Pick<Report, 'wants' | 'open'> = { wants: [], open: [] };
  private split: Split;
  private vote: Vote;
  private measuredMs: number;
  private part = 1;
  private partAtLastRenewal: number | undefined;
  private readonly pauseEndsMsByTester = new Map<string, number>();
  private posted: { report: Report; part: number; atMs: number } | undefined;
  private backMs = -Infinity;
  private rounding: number;
  private isPosting = false;
  private isRenewalUrgent = false;
  private hasNewcomer = false;
  private cancelTick: (() => void) | undefined;

  constructor(private readonly options: ReplicaOptions) {
    const { name, admission, clock } = options;
    this.measuredMs = clock.nowMs();
    // All replicas read the same renewals, and must not all round up at once.
    this.rounding = (this.measuredMs * GOLDEN_RATIO) % 1;
    this.split = splitSeats(admission.controller.groupLimit, [], []);
    this.vote = countVotes(name, []);
    admission.controller.onUrgentChange = () => this.renewNow();
    this.cancelTick = clock.after(0, this.tick);
  }

  get peers(): Peer[] {
    return this.membership.peers;
  }

  /** A Lease has changed. `report` is missing if it is unusable. */
  onUpdate(name: string, report: Report | undefined): void {
    const { membership, options } = this;
    const nowMs = options.clock.nowMs();
    if (name === options.name) {
      if (membership.isInOutage(nowMs) && this.partAtLastRenewal) this.backMs = nowMs;
      const isSettled = !membership.isCutOff(nowMs) && !this.isJustBack(nowMs);
      if (isSettled || !this.partAtLastRenewal) this.partAtLastRenewal = this.split.part;
      for (const dead of membership.onOwnRenewal(nowMs)) options.leases.remove(dead);
      return;
    }
    const before = membership.peerNamed(name)?.report;
    this.hasNewcomer ||= before === undefined && report !== undefined;
    if (!report?.isTesting) this.pauseEndsMsByTester.delete(name);
    else if (before?.isTesting === false) this.pauseEndsMsByTester.set(name, nowMs + MAX_PAUSE_MS);
    membership.onUpdate(name, report, nowMs);
    this.steer(nowMs);
  }

  /** All Leases have been read for the first time. Until now it took itself to be alone. */
  join(): void {
    this.partAtLastRenewal = undefined;
    this.backMs = -Infinity;
    this.divide(this.options.clock.nowMs());
  }

  /** A Lease is gone. */
  forget(name: string): void {
    this.membership.forget(name);
    this.pauseEndsMsByTester.delete(name);
  }

  renewNow(): void {
    this.isRenewalUrgent = true;
    this.renewIfDue(this.options.clock.nowMs());
  }

  stop(): void {
    this.cancelTick?.();
    this.cancelTick = undefined;
  }

  private get peersSharingSeats(): Peer[] {
    return this.options.hasOwnServer ? [] : this.peers;
  }

  private get busyRenewalMs(): number {
    const forSizeMs = RENEWAL_MS_PER_REPLICA * (this.peers.length + 1);
    return Math.min(IDLE_RENEWAL_MS, Math.max(BUSY_RENEWAL_MS, forSizeMs));
  }

  private readonly tick = (): void => {
    const { admission, clock } = this.options;
    const nowMs = clock.nowMs();
    // A voter must be quick, and a group's other members need not be.
    const renewalMs = this.vote.isVoter ? BUSY_RENEWAL_MS : this.busyRenewalMs;
    this.cancelTick = clock.after(renewalMs / SPLITS_PER_RENEWAL, this.tick);
    const loads = admission.takeLoads();
    const wants = this.meter.measure(loads, Math.max(1, nowMs - this.measuredMs));
    this.measuredMs = nowMs;
    this.demand = { wants, open: openCountsOf(loads) };
    this.divide(nowMs);
    this.renewIfDue(nowMs);
  };

  private divide(nowMs: number): void {
    const { admission } = this.options;
    const reports = this.peersSharingSeats.map(({ report }) => report);
    this.split = splitSeats(admission.controller.groupLimit, this.demand.wants, reports);
    if (this.split.isSparse) admission.controller.noteSparse(nowMs);
    admission.setGroupAllocation(this.split.allocation);
    this.steer(nowMs);
  }

  private steer(nowMs: number): void {
    const { name, admission } = this.options;
    const { split, posted, peersSharingSeats: peers } = this;
    const isCutOff = this.membership.isCutOff(nowMs);
    const live = isCutOff ? [] : peers.filter(({ seenMs }) => nowMs - seenMs < VOTE_LAPSES_MS);
    // Its own estimate counts as the others have read it, so that all come to the same limit.
    const votes: LimitEstimate[] = posted ? [{ name, report: posted.report }, ...live] : live;
    this.vote = countVotes(name, votes);
    const evenPart = 1 / (peers.length + 1);
    if (isCutOff || !this.isJustBack(nowMs)) this.part = this.partFor(isCutOff, evenPart);
    const { part } = this;
    admission.controller.setGroupPart({
      ...this.vote,
      part,
      headroomPart: this.headroomPart(part, evenPart),
      partHeldElsewhere: split.partHeldElsewhere,
      seatsInUseElsewhere: seatsInUseOf(live.map(({ report }) => report)),
      weightElsewhere: split.weightElsewhere,
      isProtecting: split.isContended || live.some(({ report }) => report.isProtecting),
      isPaused: live.some((peer) => (this.pauseEndsMsByTester.get(peer.name) ?? 0) > nowMs),
      isCutOff: isCutOff && peers.length > 0,
    });
  }

  private isJustBack(nowMs: number): boolean {
    return nowMs - this.backMs < CLIENTS_RETURN_MS;
  }

  private partFor(isCutOff: boolean, evenPart: number): number {
    const { part, isShortOfSeats } = this.split;
    const knownPart = this.partAtLastRenewal ?? part;
    // One that was idle when it lost the others may still take an even part, if it is owed that.
    if (isCutOff) return Math.max(knownPart, Math.min(part, evenPart));
    // Seats that it has ceased to want are of no use to the others until they have heard of it.
    return isShortOfSeats ? part : Math.max(knownPart, part);
  }

  /**
   * Among thousands of busy tenants each is sparse, and much of the work runs on headroom. A busy
   * replica therefore gets its part of that too, rounded up and down by turns as requests are whole.
   */
  private headroomPart(part: number, evenPart: number): number {
    if (!this.split.isShortOfSeats) return Math.max(part, evenPart);
    this.rounding = (this.rounding + GOLDEN_RATIO) % 1;
    // When floods start at many replicas at once, each takes the whole for its own until it hears.
    const mostPart = Math.max(MOST_OF_EVEN_HEADROOM * evenPart, ONE_TENANT_HEADROOM_PART);
    const requests = Math.floor(Math.min(part, mostPart) * LEAST_HEADROOM_REQUESTS + this.rounding);
    const leastRequests = Math.floor(LEAST_OF_EVEN_HEADROOM * evenPart * LEAST_HEADROOM_REQUESTS);
    return Math.max(requests, leastRequests) / LEAST_HEADROOM_REQUESTS;
  }

  private renewIfDue(nowMs: number): void {
    if (this.isPosting || this.cancelTick === undefined) return;
    const { admission, leases, notes } = this.options;
    const { controller } = admission;
    const report: Report = {
      version: REPORT_VERSION,
      ...this.demand,
      heldSeats: rounded(this.split.heldSeats),
      seatsInUse: controller.seatsInUse,
      estimate: rounded(controller.estimate),
      isProtecting: controller.hasNeighbour(nowMs),
      seesOutsideLoad: controller.hasFoundOutsideLoad,
      isTesting: controller.isDraining,
    };
    if (!this.isRenewalUrgent && !this.isDue(report, nowMs)) return;
    this.isPosting = true;
    this.isRenewalUrgent = this.hasNewcomer = false;
    this.posted = { report, part: this.split.part, atMs: nowMs };
    leases.post({ ...report, ...notes(this.peers.length + 1) }, (wasPosted) => {
      this.isPosting = false;
      if (!wasPosted) this.membership.noteFailedRenewal();
      this.steer(this.options.clock.nowMs());
      if (this.isRenewalUrgent) this.renewNow();
    });
  }

  private isDue(report: Report, nowMs: number): boolean {
    if (this.posted === undefined) return true;
    const { report: last, part, atMs } = this.posted;
    const isBusy = report.wants.length > 0 || last.wants.length > 0;
    const busyMs = this.vote.isVoter && last.heldSeats > 0 ? BUSY_RENEWAL_MS : this.busyRenewalMs;
    const isFollowed = this.vote.isVoter && this.split.partHeldElsewhere > CHANGE_PART;
    const estimateRatio = Math.max(
      report.estimate / last.estimate,
      last.estimate / report.estimate,
    );
    const hasChanged =
      this.hasNewcomer ||
      (this.pauseEndsMsByTester.size > 0 && report.seatsInUse !== last.seatsInUse) ||
      Math.abs(this.split.part - part) > CHANGE_PART ||
      (isFollowed && estimateRatio > CHANGE_ESTIMATE_RATIO) ||
      (report.isProtecting && !last.isProtecting);
    const pauseMs = hasChanged ? busyMs / 2 : isBusy ? busyMs : IDLE_RENEWAL_MS;
    // Timers are never exact, and one that fires a little early must not cost a whole tick.
    return nowMs - atMs >= pauseMs - BUSY_RENEWAL_MS / SPLITS_PER_RENEWAL / 2;
  }
}

function seatsInUseOf(reports: readonly Report[]): number | undefined {
  const isKnown = reports.every(
    ({ seatsInUse, heldSeats }) => seatsInUse !== undefined || heldSeats < 1,
  );
  return isKnown ? reports.reduce((sum, { seatsInUse = 0 }) => sum + seatsInUse, 0) : undefined;
}
