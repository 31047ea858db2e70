import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { RequestInfo } from '../../kube/request/request-info.ts';
import { badRequest, type Rejection } from '../../kube/status.ts';
import type { Log } from '../../telemetry/log.ts';
import { TokenBucket } from '../../util/token-bucket.ts';
import {
  brakeIdSchema,
  BrakeMatcher,
  BrakeRejection,
  brakeSchema,
  fitsInLease,
  isLeaseRenewal,
  MAX_BRAKE_BYTES,
  MAX_BRAKE_MS,
  MAX_SETTER_LENGTH,
  newBrakeId,
  type Brake,
  type BrakeRequest,
  type Sender,
} from './brake.ts';

export const MAX_BRAKES = 32;
/** Replicas that were cut off from each other may each have taken their fill. */
const MAX_MERGED_BRAKES = 2 * MAX_BRAKES;
const MAX_LIFTS = 128;
/** How far two replicas' clocks and copies of one brake may differ. */
const SKEW_MS = 60_000;

const liftSchema = z.object({
  id: brakeIdSchema,
  liftedBy: z.string().max(MAX_SETTER_LENGTH),
  /** Until then a replica may still hold the brake. */
  expiresAt: z.iso.datetime(),
});
const entriesSchema = z.array(z.unknown()).default([]);
const stateSchema = z.object({ brakes: entriesSchema, lifts: entriesSchema });

type Lift = z.output<typeof liftSchema>;

/** Two sets that only grow, until their entries expire. A lift beats its brake, so merges commute. */
export interface BrakeState {
  readonly brakes: readonly Brake[];
  readonly lifts: readonly Lift[];
}

/** A brake at work at this replica. */
class ActiveBrake {
  readonly matcher: BrakeMatcher;
  readonly expiresAtMs: number;
  /** Holds a second's worth of requests. A block has none. */
  readonly bucket: TokenBucket | undefined;
  refused = 0;
  readonly refusedTenants = new Set<string>();

  constructor(
    readonly brake: Brake,
    nowMs: number,
  ) {
    const { qps } = brake;
    this.matcher = new BrakeMatcher(brake);
    this.expiresAtMs = Date.parse(brake.expiresAt);
    this.bucket = qps > 0 ? new TokenBucket({ qps, burst: Math.max(1, qps) }, nowMs) : undefined;
  }
}

/** The brakes in force. They know nothing of modes and exemptions, and so hold under all. */
export class Brakes {
  private readonly activeById = new Map<string, ActiveBrake>();
  private readonly lifts = new Map<string, Lift>();
  private readonly listeners: (() => void)[] = [];

  constructor(
    private readonly log: Log,
    private readonly epochMs: () => number = Date.now,
  ) {}

  /** Counts the request against every brake that holds it, unless one of them refuses it. */
  rejectionFor(sender: Sender, request: RequestInfo): Rejection | undefined {
    if (this.activeById.size === 0) return undefined;
    const nowMs = this.epochMs();
    const holding = this.matching(sender, request);
    const spent = holding.find(({ bucket }) => !bucket || bucket.waitMs(nowMs) > 0);
    if (spent) return braked(spent, sender);
    for (const { bucket } of holding) bucket?.take(nowMs);
    return undefined;
  }

  /** For a request that has waited: a block may have come since it arrived. */
  blockOf(sender: Sender, request: RequestInfo): Rejection | undefined {
    if (this.activeById.size === 0) return undefined;
    const block = this.matching(sender, request).find(({ bucket }) => !bucket);
    return block && braked(block, sender);
  }

  /** For a watch or stream that is open. */
  ends(sender: Sender, request: RequestInfo): boolean {
    return this.matching(sender, request).some(({ brake }) => brake.endsOpen);
  }

  /** Each with how many requests it has refused here. */
  list(sender?: Sender): (Brake & { readonly refused: number })[] {
    return this.current()
      .filter(({ matcher }) => !sender || matcher.matchesSender(sender))
      .map(({ brake, refused }) => ({ ...brake, refused }));
  }

  tenantsRefusedBy(id: string): string[] {
    return [...(this.activeById.get(id)?.refusedTenants ?? [])];
  }

  /** Repeating an order changes nothing. */
  set(
    { id = newBrakeId(), durationSeconds, ...config }: BrakeRequest,
    by: string,
  ): Brake | Rejection {
    const { brakes, lifts } = this.state();
    const expiresAt = new Date(this.epochMs() + durationSeconds * 1000).toISOString();
    const brake = { id, ...config, setBy: by.slice(0, MAX_SETTER_LENGTH), expiresAt };
    const known = this.activeById.get(id)?.brake;
    if (known && sameSpec(known, brake)) return known;
    if (known || lifts.some((lift) => lift.id === id))
      return badRequest(`The id ${id} is taken, or was lately lifted. Choose another.`);
    if (!fitsInLease(brake))
      return badRequest(`A brake may take ${MAX_BRAKE_BYTES} bytes. Shorten it.`);
    if (brakes.length >= MAX_BRAKES)
      return badRequest(`At most ${MAX_BRAKES} brakes may be set. Lift one first.`);
    this.apply(brake, 'operator');
    this.announce();
    return brake;
  }

  /** False if no such brake is known here. Lifting twice is harmless. */
  lift(id: string, by: string): boolean {
    this.expire();
    const active = this.activeById.get(id);
    if (!active) return this.lifts.has(id);
    const expiresAt = new Date(active.expiresAtMs + SKEW_MS).toISOString();
    this.release({ id, liftedBy: by.slice(0, MAX_SETTER_LENGTH), expiresAt }, 'operator');
    this.announce();
    return true;
  }

  state(): BrakeState {
    for (const lift of this.lifts.values()) if (!this.isLive(lift)) this.lifts.delete(lift.id);
    return { brakes: this.current().map(({ brake }) => brake), lifts: [...this.lifts.values()] };
  }

  /** Takes in another replica's state. An entry that cannot be read is passed over. */
  merge(state: unknown): void {
    const { brakes = [], lifts = [] } = stateSchema.safeParse(state).data ?? {};
    this.expire();
    let hasChanged = false;
    for (const entry of lifts.slice(0, MAX_LIFTS)) {
      const lift = liftSchema.safeParse(entry).data;
      if (!lift || this.lifts.has(lift.id) || !this.isLive(lift)) continue;
      hasChanged = this.release(lift, 'replica') || hasChanged;
    }
    for (const entry of brakes.slice(0, MAX_MERGED_BRAKES)) {
      const brake = brakeSchema.safeParse(entry).data;
      if (!brake || this.activeById.has(brake.id) || this.lifts.has(brake.id)) continue;
      if (!this.isLive(brake) || this.activeById.size >= MAX_MERGED_BRAKES) continue;
      this.apply(brake, 'replica');
      hasChanged = true;
    }
    if (hasChanged) this.announce();
  }

  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  private matching(sender: Sender, request: RequestInfo): ActiveBrake[] {
    if (isLeaseRenewal(request)) return [];
    return this.current().filter(
      ({ matcher }) => matcher.matchesSender(sender) && matcher.matchesRequest(request),
    );
  }

  private apply(brake: Brake, from: string): void {
    this.activeById.set(brake.id, new ActiveBrake(brake, this.epochMs()));
    this.log.warn({ brake, from }, 'brake set');
  }

  /** False if it changed nothing, as the lift was itself the one to be forgotten. */
  private release(lift: Lift, from: string): boolean {
    const { id, liftedBy } = lift;
    const wasHeld = this.activeById.delete(id);
    if (wasHeld) this.log.warn({ id, liftedBy, from }, 'brake lifted');
    this.lifts.set(id, lift);
    if (this.lifts.size > MAX_LIFTS) {
      // Every replica forgets the same one, or they would hand it back and forth.
      const orderOf = (each: Lift): string => each.expiresAt + each.id;
      const first = [...this.lifts.values()].reduce((a, b) => (orderOf(a) < orderOf(b) ? a : b));
      this.lifts.delete(first.id);
    }
    return wasHeld || this.lifts.has(id);
  }

  private current(): ActiveBrake[] {
    this.expire();
    return [...this.activeById.values()];
  }

  private expire(): void {
    const nowMs = this.epochMs();
    for (const [id, { expiresAtMs }] of this.activeById) {
      if (expiresAtMs > nowMs) continue;
      this.activeById.delete(id);
      this.log.info({ id }, 'brake expired');
    }
  }

  private isLive({ expiresAt }: Brake | Lift): boolean {
    const leftMs = Date.parse(expiresAt) - this.epochMs();
    return leftMs > 0 && leftMs <= MAX_BRAKE_MS + 2 * SKEW_MS;
  }

  private announce(): void {
    for (const listener of this.listeners) listener();
  }
}

function sameSpec(a: Brake, b: Brake): boolean {
  return isDeepStrictEqual(a, { ...b, setBy: a.setBy, expiresAt: a.expiresAt });
}

function braked(active: ActiveBrake, { payer }: Sender): Rejection {
  active.refused++;
  active.refusedTenants.add(payer.limitedBy.name);
  const { id, qps, expiresAt, reason } = active.brake;
  const effect = qps === 0 ? 'blocks such requests' : `slows such requests to ${qps} a second`;
  const why = reason === undefined ? '' : ` (${reason})`;
  const message = `Evenkeel throttled tenant "${payer.limitedBy.name}": an operator's brake ${id} ${effect} until ${expiresAt}${why}. Fix the client, and ask the cluster's operator to lift the brake.`;
  return new BrakeRejection(id, message);
}
