import { leaseOf } from '../../../src/replicas/lease/lease.ts';
import { activityRowsFor, readReport, type Report } from '../../../src/replicas/lease/report.ts';
import { Replica, type LeaseStore } from '../../../src/replicas/replica.ts';
import { noActivity } from '../../../src/telemetry/activity/tenant-activity.ts';
import {
  Simulation,
  type ClientGroup,
  type Observations,
  type SimulationOptions,
} from '../simulation.ts';

const LEASE_WRITE = { cpuMs: 2, etcdMs: 2, isWrite: true };
const GROUP = { namespace: 'evenkeel', name: 'evenkeel' };
/** What the server adds to a Lease, and to that in a watch event. */
const SERVER_FIELD_BYTES = 160;
const FAILURE_MS = 5;

/** What coordination has asked of the server. */
export class Traffic {
  writes = 0;
  writtenBytes = 0;
  events = 0;
  eventBytes = 0;
  largestLeaseBytes = 0;
}

/** One proxy of the group. */
export interface Member {
  readonly name: string;
  readonly proxy: Simulation;
  readonly replica: Replica;
  readonly experiences: Observations[];
  isAlive: boolean;
  /** Whether its calls for Leases work. Its tenants' requests work regardless. */
  reachesLeases: boolean;
}

/** Production replicas in front of one model server, which also keeps their Leases. */
export class GroupSimulation {
  readonly members: Member[] = [];
  readonly leases = new Map<string, Report>();
  traffic = new Traffic();
  private readonly first: Simulation;

  constructor(
    replicas: number,
    private readonly options: SimulationOptions,
  ) {
    this.first = new Simulation(options);
    for (let count = 0; count < replicas; count++) {
      this.join();
      this.advance((1000 * this.first.random()) / replicas);
    }
    this.advance(4000);
  }

  get server(): Simulation['server'] {
    return this.first.server;
  }

  join(): Member {
    const { first, members } = this;
    const name = `evenkeel-${String(members.length).padStart(2, '0')}`;
    const proxy = members.length === 0 ? first : new Simulation({ ...this.options, beside: first });
    const leases: LeaseStore = {
      post: (report, done) => this.write(member, report, done),
      remove: (dead) => this.remove(dead),
    };
    const replica = new Replica({
      name,
      admission: proxy.admission,
      leases,
      clock: first.clock,
      notes: (size) => notesOf(proxy, size),
    });
    const member: Member = {
      name,
      proxy,
      replica,
      experiences: [],
      isAlive: true,
      reachesLeases: true,
    };
    members.push(member);
    for (const [other, report] of this.leases) replica.onUpdate(other, report);
    replica.join();
    return member;
  }

  add(member: Member, crowd: ClientGroup): Observations {
    const experience = member.proxy.add(crowd);
    member.experiences.push(experience);
    return experience;
  }

  /** Its Lease stays behind. */
  kill(member: Member): void {
    member.isAlive = false;
    member.replica.stop();
    member.proxy.admission.stop();
    for (const experience of member.experiences) experience.isStopped = true;
  }

  /** As at the end of a drain. */
  leave(member: Member): void {
    this.kill(member);
    this.remove(member.name);
  }

  advance(spanMs: number): void {
    this.first.clock.advance(spanMs);
  }

  /** Runs for `warmUpMs`, forgets what the crowds saw and the traffic, and runs for `durationMs`. */
  measure(warmUpMs: number, durationMs: number): void {
    this.advance(warmUpMs);
    for (const { experiences } of this.members) for (const each of experiences) each.reset();
    this.traffic = new Traffic();
    this.advance(durationMs);
  }

  private get listeners(): Member[] {
    return this.members.filter(({ isAlive, reachesLeases }) => isAlive && reachesLeases);
  }

  private write({ name, reachesLeases }: Member, sent: Report, done: (ok: boolean) => void): void {
    if (!reachesLeases) {
      this.first.clock.after(FAILURE_MS, () => done(false));
      return;
    }
    const bytes = JSON.stringify(leaseOf(GROUP, name, sent)).length;
    const report = readReport(JSON.stringify(sent));
    if (typeof report === 'string') throw new Error(`${name} wrote a report that is ${report}`);
    this.server.serveExempt(LEASE_WRITE, () => {
      const { traffic, listeners } = this;
      traffic.writes++;
      traffic.writtenBytes += bytes;
      traffic.events += listeners.length;
      traffic.eventBytes += listeners.length * (bytes + SERVER_FIELD_BYTES);
      traffic.largestLeaseBytes = Math.max(traffic.largestLeaseBytes, bytes);
      this.leases.set(name, report);
      done(true);
      for (const { replica } of listeners) replica.onUpdate(name, report);
    });
  }

  private remove(name: string): void {
    this.server.serveExempt(LEASE_WRITE, () => {
      this.leases.delete(name);
      for (const { replica } of this.listeners) replica.forget(name);
    });
  }
}

/** Rows as long as those that `top` would get, so that the Leases have their real size. */
function notesOf({ admission }: Simulation, replicas: number): Pick<Report, 'activity'> {
  const figures = {
    usedSeats: 0.1234,
    workSeats: 0.1234,
    requestsPerSecond: 12.34,
    waitMsPerSecond: 1234,
  };
  const snapshots = admission.snapshots().slice(0, activityRowsFor(replicas));
  return { activity: snapshots.map(({ tenant }) => ({ ...noActivity(tenant), ...figures })) };
}
