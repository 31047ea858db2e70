import { randomBytes } from 'node:crypto';
import { hostname, networkInterfaces } from 'node:os';
import type { Registry } from 'prom-client';
import { z } from 'zod';
import type { Admission } from '../admission/admission.ts';
import type { Brakes } from '../admission/brakes/brakes.ts';
import { routedNoteOf, routedNoteSchema, type RoutedNote } from '../direct/routed-note.ts';
import type { ApiClient } from '../kube-client/api-client.ts';
import type { GroupView } from '../operator/reports.ts';
import { KubeLeaseStore } from '../replicas/lease/lease-store.ts';
import type { GroupName } from '../replicas/lease/lease.ts';
import { activityRowsFor } from '../replicas/lease/report.ts';
import { DEAD_AFTER_MS } from '../replicas/membership.ts';
import { Replica } from '../replicas/replica.ts';
import type { Activity } from '../telemetry/activity/activity.ts';
import { tenantActivitySchema } from '../telemetry/activity/tenant-activity.ts';
import type { Log } from '../telemetry/log.ts';
import { addMetric } from '../telemetry/metrics.ts';
import { systemClock } from '../util/clock.ts';

/** A replica that cannot read the Leases is of more use as a single proxy than not at all. */
const MAX_JOINING_MS = 10_000;
const addressSchema = z.string().regex(/^https:\/\/[\w.:[\]-]{1,260}$/);
const activitySchema = z.array(tenantActivitySchema);

export interface GroupParts {
  readonly api: ApiClient;
  readonly admission: Admission;
  readonly brakes: Brakes;
  readonly activity: Activity;
  readonly registry: Registry;
  /** The HOST:PORT that the TLS listener is bound to. */
  readonly address: string;
  readonly log: Log;
  readonly hasOwnServer: boolean;
  /** For `doctor`. */
  readonly status: () => object;
}

export interface JoinedGroup extends GroupView {
  peers(): readonly (ReturnType<GroupView['peers']>[number] & { routed: RoutedNote | undefined })[];
  /** Set while it knows neither its part nor the brakes, and should get no traffic. */
  readonly whyUnready: string | undefined;
  /** It knows the others, and they can still hear of it. */
  readonly isInTouch: boolean;
  /** Removes this replica's Lease. */
  leave(): Promise<void>;
}

export function joinGroup(group: GroupName, parts: GroupParts): JoinedGroup {
  const { api, admission, brakes, activity, registry, log } = parts;
  const name = leaseName(group);
  const address = `https://${reachable(parts.address)}`;
  const leases = new KubeLeaseStore(api, group, name, log);
  const replica = new Replica({
    name,
    admission,
    leases,
    clock: systemClock,
    hasOwnServer: parts.hasOwnServer,
    notes: (replicas) => ({
      address,
      brakes: brakes.state(),
      activity: activity.busiest(activityRowsFor(replicas)),
      routed: routedNoteOf(activity.routed),
      status: parts.status(),
    }),
  });
  let hasLeft = false;
  let joiningEndsMs = systemClock.nowMs() + MAX_JOINING_MS;
  leases.follow({
    updated(lease, report) {
      if (hasLeft) return;
      replica.onUpdate(lease, report);
      if (report?.brakes !== undefined) brakes.merge(report.brakes);
    },
    gone: (lease) => replica.forget(lease),
    joined() {
      replica.join();
      joiningEndsMs = -Infinity;
    },
  });
  brakes.onChange(() => replica.renewNow());
  log.info({ lease: `${group.namespace}/${name}` }, 'joining the replica group');

  const addGauge = (suffix: string, help: string, read: () => number): void =>
    addMetric(registry, `replica_group_${suffix}`, help, read);
  addGauge('members', 'Live replicas, this one included.', () => replica.peers.length + 1);
  addGauge('seat_limit', 'Seats of the whole group.', () => admission.controller.groupLimit);
  addGauge(
    'last_sync_timestamp_seconds',
    'When this replica last read its own renewal back; 0 if never.',
    () => leases.lastSyncMs / 1000,
  );

  return {
    name,
    get isInTouch() {
      const isHeard = replica.peers.length === 0 || Date.now() - leases.lastSyncMs < DEAD_AFTER_MS;
      return isHeard && systemClock.nowMs() >= joiningEndsMs;
    },
    get whyUnready() {
      return !parts.hasOwnServer && systemClock.nowMs() < joiningEndsMs
        ? 'joining the replica group'
        : undefined;
    },
    peers: () =>
      replica.peers.map(({ name, report, seenMs }) => ({
        name,
        address: addressSchema.safeParse(report.address).data,
        ageMs: systemClock.nowMs() - seenMs,
        activity: activitySchema.safeParse(report.activity).data ?? [],
        routed: routedNoteSchema.safeParse(report.routed).data,
      })),
    leave() {
      hasLeft = true;
      replica.stop();
      return leases.leave();
    },
  };
}

/** A restarted container keeps its host name, but is a new member: it holds nothing of the old one's. */
function leaseName(group: GroupName): string {
  const host = (hostname().toLowerCase().split('.')[0] ?? '').replace(/[^a-z0-9]/g, '-');
  const stem = host.startsWith(`${group.name}-`) ? host : `${group.name}-${host}`;
  return `${stem}-${randomBytes(4).toString('hex')}`;
}

/** Others cannot dial a wildcard. */
function reachable(address: string): string {
  const port = /^(?:0\.0\.0\.0|\[::\]):(\d+)$/.exec(address)?.[1];
  if (port === undefined) return address;
  const own = Object.values(networkInterfaces())
    .flat()
    .find((each) => each?.family === 'IPv4' && !each.internal);
  const host = process.env.POD_IP ?? own?.address ?? hostname();
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}
