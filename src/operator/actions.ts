import { z } from 'zod';
import { effectOf, scopeOf } from '../admission/brakes/brake-text.ts';
import { brakeRequestSchema, type Brake, type BrakeRequest } from '../admission/brakes/brake.ts';
import type { Brakes } from '../admission/brakes/brakes.ts';
import type { Exchange } from '../http/exchange.ts';
import { readBody } from '../http/read-body.ts';
import { badRequest, notFound, orThrow } from '../kube/status.ts';
import type { Payer } from '../policy/tenant.ts';
import { readExplainQuery } from '../tenancy/explain/explain-query.ts';
import { explain } from '../tenancy/explain/explain.ts';
import { parseJson } from '../util/json.ts';
import { quote } from '../util/printable.ts';
import { dryRun, type DryRun, type DryRunParts } from './dry-run/dry-run.ts';
import type { ReplicaInfo, Reports, TopReport } from './reports.ts';
import type { UsageActions } from './usage-actions.ts';

export const ROUTE_PREFIX = '/evenkeel/v1/';
const DEFAULT_ROWS = 1000;
const MAX_BODY_BYTES = 16 * 1024;
const SEND_MS = 10_000;

/** The answer of every route for brakes: those in force once it has acted. */
export interface BrakesReport extends ReplicaInfo {
  readonly brakes: ReturnType<Brakes['list']>;
  /** The one that was just set. */
  readonly brake?: Brake;
  /** What that one does to traffic that bypasses the proxy. */
  readonly directTraffic?: string;
}

export type DryRunReport = DryRun & ReplicaInfo;

export interface ActionParts extends DryRunParts {
  readonly reports: Reports;
  readonly brakes: Brakes;
  readonly usage: UsageActions;
  readonly journal: {
    tell(happening: {
      type: string;
      reason: string;
      message: string;
      tenant?: string | undefined;
    }): void;
  };
}

interface OperatorRequest {
  readonly exchange: Exchange;
  readonly query: URLSearchParams;
  /** What follows the route's name and a slash. */
  readonly id: string;
  readonly operatorName: string;
  /** Undefined for the break-glass token. */
  readonly payer: Payer | undefined;
}

/** Gives the body of the response, or throws a rejection. */
type Action = (request: OperatorRequest) => object | Promise<object>;

/** By route, then by method. */
export type Actions = ReadonlyMap<string, ReadonlyMap<string, Action>>;

/** What an operator may ask for, once let in. */
export function operatorActions(parts: ActionParts): Actions {
  const { reports, brakes, tenancy, direct, usage, journal } = parts;
  const listBrakes = (): BrakesReport => ({ ...reports.replicaInfo, brakes: brakes.list() });

  function top({ query }: OperatorRequest): TopReport {
    const limit = Number(query.get('limit') ?? DEFAULT_ROWS);
    if (!Number.isInteger(limit) || limit < 1)
      throw badRequest('limit must be a whole number above 0.');
    const tenant = query.get('tenant');
    if (tenant !== null) return reports.topOf(tenant, limit);
    const report = reports.top(limit, query.has('direct'));
    return query.has('users') ? { ...report, costliest: reports.costliestOfAll(limit) } : report;
  }

  async function readBrake({ exchange }: OperatorRequest): Promise<BrakeRequest> {
    const body = parseJson(
      new TextDecoder().decode(await readBody(exchange, MAX_BODY_BYTES, SEND_MS)),
    );
    if (body === undefined) throw badRequest('The body is not JSON. Send one object.');
    const { data: asked, error } = brakeRequestSchema.safeParse(body);
    if (error) {
      const faults = error.issues.map(
        ({ path, message }) => `${z.core.toDotPath(path) || 'the body'}: ${message}`,
      );
      throw badRequest(`This is no brake. ${faults.slice(0, 3).join('; ')}.`);
    }
    // A misspelt name would look like success, and stop nobody.
    if (asked.tenant !== undefined) reports.tenantNamed(asked.tenant);
    return asked;
  }

  async function tryBrake(request: OperatorRequest): Promise<DryRunReport> {
    return {
      ...reports.replicaInfo,
      ...(await dryRun(await readBrake(request), request.payer, parts)),
    };
  }

  const tenantOf = ({ tenant, user }: Brake): string | undefined =>
    tenant ?? (user && direct.tenantOf(user));

  async function setBrake(request: OperatorRequest): Promise<BrakesReport> {
    const asked = await readBrake(request);
    const isNew = brakes.list().every(({ id }) => id !== asked.id);
    const brake = orThrow(brakes.set(asked, request.operatorName));
    const why = brake.reason === undefined ? '' : ` (${brake.reason})`;
    const message = `${brake.setBy} set the brake ${brake.id}: ${effectOf(brake)} ${scopeOf(brake)} until ${brake.expiresAt}${why}`;
    if (isNew)
      journal.tell({ type: 'Warning', reason: 'BrakeSet', message, tenant: tenantOf(brake) });
    return { ...listBrakes(), brake, directTraffic: direct.effectOf(brake) };
  }

  function liftBrake({ id, operatorName }: OperatorRequest): BrakesReport {
    const brake = brakes.list().find((each) => each.id === id);
    const message = `${operatorName} lifted the brake ${id}`;
    if (brake)
      journal.tell({ type: 'Normal', reason: 'BrakeLifted', message, tenant: tenantOf(brake) });
    if (brakes.lift(id, operatorName)) return listBrakes();
    throw notFound(`There is no brake ${quote(id)}. It may have expired.`);
  }

  const byMethod = (actions: Record<string, Action>): Map<string, Action> =>
    new Map(Object.entries(actions));
  return new Map([
    ['top', byMethod({ GET: top })],
    ['explain', byMethod({ GET: ({ query }) => explain(tenancy, readExplainQuery(query)) })],
    ['brakes', byMethod({ GET: listBrakes, POST: setBrake })],
    ['brakes/ID', byMethod({ DELETE: liftBrake })],
    ['dryrun', byMethod({ POST: tryBrake })],
    ['usage', byMethod({ GET: ({ query }) => usage.all(query) })],
  ]);
}
