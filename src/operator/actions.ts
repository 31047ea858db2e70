import { z } from 'zod';
import { brakeRequestSchema, type Brake } from '../admission/brakes/brake.ts';
import type { Brakes } from '../admission/brakes/brakes.ts';
import type { Rejection } from '../kube/status.ts';
import { quote } from '../policy/fault.ts';
import type { Exchange } from '../http/exchange.ts';
import { readJson } from './read-json.ts';
import { noSuchTenant, type Reports, type ReplicaInfo } from './reports.ts';

const DEFAULT_ROWS = 1000;

/** The answer of every route for brakes: those in force once it has acted. */
export interface BrakesReport extends ReplicaInfo {
  readonly brakes: ReturnType<Brakes['list']>;
  /** The one that was just set. */
  readonly brake?: Brake;
}

export interface Command {
  readonly exchange: Exchange;
  readonly query: URLSearchParams;
  /** What follows the route's name and a slash. */
  readonly id: string;
  readonly operatorName: string;
}

/** Gives a response's body or a rejection, which alone has a `code`. */
export type Action = (command: Command) => object | Promise<object>;

/** By route, then by method. */
export type Actions = ReadonlyMap<string, ReadonlyMap<string, Action>>;

export interface ActionParts {
  readonly reports: Reports;
  readonly brakes: Brakes;
  readonly explain: (query: URLSearchParams) => object;
}

/** What an operator may ask for, once let in. */
export function operatorActions({ reports, brakes, explain }: ActionParts): Actions {
  const listBrakes = (): BrakesReport => ({ ...reports.replicaInfo, brakes: brakes.list() });

  function top({ query }: Command): object {
    const limit = Number(query.get('limit') ?? DEFAULT_ROWS);
    if (!Number.isInteger(limit) || limit < 1) {
      return { code: 400, message: 'limit must be a whole number above 0.' };
    }
    const tenant = query.get('tenant');
    return tenant === null ? reports.top(limit) : reports.topOf(tenant, limit);
  }

  async function setBrake({ exchange, operatorName }: Command): Promise<BrakesReport | Rejection> {
    const body = await readJson(exchange);
    if ('code' in body) return body;
    const { data: order, error } = brakeRequestSchema.safeParse(body.value);
    if (error) {
      const faults = error.issues.map(
        ({ path, message }) => `${z.core.toDotPath(path) || 'the body'}: ${message}`,
      );
      return { code: 400, message: `This is no brake. ${faults.slice(0, 3).join('; ')}.` };
    }
    // A misspelt name would look like success, and stop nobody.
    const { tenant } = order;
    if (tenant !== undefined && !reports.groupRegistry().tenantNamed(tenant)) {
      return noSuchTenant(tenant);
    }
    const brake = brakes.set(order, operatorName);
    return 'code' in brake ? brake : { ...listBrakes(), brake };
  }

  function liftBrake({ id, operatorName }: Command): BrakesReport | Rejection {
    if (brakes.lift(id, operatorName)) return listBrakes();
    return { code: 404, message: `There is no brake ${quote(id)}. It may have expired.` };
  }

  const byMethod = (actions: Record<string, Action>): Map<string, Action> =>
    new Map(Object.entries(actions));
  return new Map([
    ['top', byMethod({ GET: top })],
    ['explain', byMethod({ GET: ({ query }) => explain(query) })],
    ['brakes', byMethod({ GET: listBrakes, POST: setBrake })],
    ['brakes/ID', byMethod({ DELETE: liftBrake })],
  ]);
}
