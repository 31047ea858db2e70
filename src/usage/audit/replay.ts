import { LRUCache } from 'lru-cache';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { DEFAULT_TARGET_SLOWDOWN } from '../../concurrency/controller.ts';
import type { UserInfo } from '../../kube/user-info.ts';
import { kindOf } from '../../telemetry/activity/activity-window.ts';
import { MAX_DISCOVERED } from '../../tenancy/discovery/discovery.ts';
import { withBuiltInGroups } from '../../tenancy/explain/explain-query.ts';
import { homeNamespaceOf } from '../../tenancy/index/subject-index.ts';
import type { Tenancy } from '../../tenancy/tenancy.ts';
import { clipped, RowTable } from '../rows.ts';
import { Tally } from '../tally.ts';
import { gapsIn, LEAST_OVERLOAD_MS, MINUTE_MS, overloadOf, type Span } from '../timeline.ts';
import { CostModel } from './cost-model.ts';
import type { LoggedRequest, LoggedUser } from './events.ts';

const MAX_USERS = 20_000;
const MAX_OVERLOAD_ROWS = 2000;
const MAX_MINUTES = 1_000_000;
/** Any cluster that runs logs something more often. */
const GAP_MS = 5 * MINUTE_MS;

const extraSchema = z.record(z.string(), z.array(z.string())).catch({});

/** Takes logged requests through the policy, as the proxy would have. */
export class Replay {
  readonly tally = new Tally();
  requests = 0;
  untimed = 0;
  reads = 0;
  private readonly costs = new CostModel();
  private readonly users = new LRUCache<string, { logged: readonly string[]; user: UserInfo }>({
    max: MAX_USERS,
  });
  private readonly minutes = new Set<number>();
  private readonly readsExtras: boolean;
  private namespaceCount = 0;
  private overload: { sinceMs: number; untilMs: number; table: RowTable } | undefined;

  constructor(
    private readonly tenancy: Tenancy,
    private readonly clock: { epochMs: number },
  ) {
    this.readsExtras = tenancy.index.policy.discover.some(({ from }) => from === 'userExtra');
  }

  add(request: LoggedRequest): void {
    const { atMs, info, status } = request;
    const { tenancy } = this;
    this.clock.epochMs = atMs;
    const user = this.userOf(request.user);
    const impersonated = request.impersonated && this.userOf(request.impersonated);
    if (status < 300) this.meetNamespace(info.namespace);
    const payer = tenancy.payerFor(user, impersonated, info);
    if (user) tenancy.noteAnswer(user, impersonated, info, status);
    const row = {
      tenant: payer.tenant.name,
      user: clipped(payer.user),
      userAgent: clipped(request.userAgent),
      kind: clipped(kindOf(info)),
      requests: Number(status !== 429),
      refused: Number(status === 429),
      workSeconds: this.costs.workOf(request) / 1000,
      directWorkSeconds: 0,
    };
    this.tally.add(atMs, row);
    this.overloadAt(atMs)?.add(row);
    if (this.minutes.size < MAX_MINUTES) this.minutes.add(Math.floor(atMs / MINUTE_MS));
    this.requests++;
    if (request.durationMs === undefined && info.lifetime === 'short') this.untimed++;
    if (info.verb === 'get' || info.verb === 'list') this.reads++;
  }

  end(): void {
    this.endOverload();
    const covered = Array.from(this.minutes, (minute): Span => [
      minute * MINUTE_MS,
      (minute + 1) * MINUTE_MS,
    ]);
    for (const gap of gapsIn(this.tally.span, covered, GAP_MS)) this.tally.addGap(gap);
  }

  /** Where to note the rows of the overload that goes on at this time, if one does. */
  private overloadAt(atMs: number): RowTable | undefined {
    const { overload } = this;
    if (
      overload &&
      (atMs > overload.untilMs + LEAST_OVERLOAD_MS || atMs < overload.sinceMs - MINUTE_MS)
    )
      this.endOverload();
    if (this.costs.slowdown <= 2 * DEFAULT_TARGET_SLOWDOWN) return undefined;
    const current = (this.overload ??= {
      sinceMs: atMs,
      untilMs: atMs,
      table: new RowTable(MAX_OVERLOAD_ROWS),
    });
    current.sinceMs = Math.min(current.sinceMs, atMs);
    current.untilMs = Math.max(current.untilMs, atMs);
    return current.table;
  }

  private endOverload(): void {
    const { sinceMs = 0, untilMs = 0, table } = this.overload ?? {};
    if (table && untilMs - sinceMs >= LEAST_OVERLOAD_MS)
      this.tally.addEvent(overloadOf([sinceMs, untilMs], [...table.rows()]));
    this.overload = undefined;
  }

  /** The tenancy is fastest when the same caller comes as the same object. */
  private userOf({ username, groups, extra }: LoggedUser): UserInfo | undefined {
    if (username === '') return undefined;
    const known = this.users.get(username);
    const isSame =
      known?.logged.length === groups.length &&
      groups.every((group, at) => group === known.logged[at]);
    if (isSame && (!this.readsExtras || isDeepStrictEqual(known.user.extra, extra ?? {})))
      return known.user;
    // GKE logs no groups.
    const implied =
      groups.length === 0 && username.startsWith('system:node:') ? ['system:nodes'] : groups;
    const user = withBuiltInGroups({
      username,
      uid: '',
      groups: implied,
      extra: this.readsExtras ? extraSchema.parse(extra) : {},
    });
    this.users.set(username, { logged: groups, user });
    this.meetNamespace(homeNamespaceOf(user) ?? '');
    return user;
  }

  /** A log shows which namespaces there were, though not their labels. */
  private meetNamespace(name: string): void {
    if (name === '' || this.tenancy.namespaceNamed(name) || this.namespaceCount++ >= MAX_DISCOVERED)
      return;
    this.tenancy.setNamespace(structuredClone(name), {});
  }
}
