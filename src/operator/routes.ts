import { userAgentText } from '../auth/credential-headers.ts';
import type { Authenticator, Identity, AuthRequest } from '../auth/authenticator.ts';
import type { OperatorAuthorizer } from '../auth/operator-authorizer.ts';
import type { AnswerPacer } from '../auth/answer-pacer.ts';
import { parseRequest } from '../kube/request/parse-request.ts';
import type { RequestInfo } from '../kube/request/request-info.ts';
import type { Rejection } from '../kube/status.ts';
import type { Payer } from '../policy/tenant.ts';
import { refuse, type Exchange } from '../http/exchange.ts';
import type { AccessLog } from '../telemetry/access-log.ts';
import type { Log } from '../telemetry/log.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';
import type { Action, Actions } from './actions.ts';
import type { Reports } from './reports.ts';
import { ROUTE_PREFIX } from './route-prefix.ts';

export interface RouteParts {
  readonly authenticator: Pick<Authenticator, 'authenticate'>;
  readonly authorizer: OperatorAuthorizer;
  readonly tenancy: Tenancy;
  readonly reports: Reports;
  readonly actions: Actions;
  readonly pacer: AnswerPacer;
  readonly accessLog: AccessLog | undefined;
  readonly log: Log;
}

/** A request to one of the routes, and what is known of its sender so far. */
interface Errand {
  readonly exchange: Exchange;
  readonly authRequest: AuthRequest;
  readonly path: string;
  readonly query: URLSearchParams;
  readonly userAgent: string;
  user?: string;
  tenant?: string;
}

/** Nobody has ever been allowed this, so it makes nobody the guest of a namespace's tenant. */
const OWN_ROUTE = { ...(parseRequest('GET', ROUTE_PREFIX) as RequestInfo), verb: '' };
const ROUTE = /^([a-z]+)(?:\/([\w.-]{1,64}))?$/;

const UNIDENTIFIED: Rejection = {
  code: 503,
  message: 'Evenkeel could not ask the API server who you are. Try again shortly.',
  retryAfterSeconds: 1,
};
const BROKEN: Rejection = { code: 500, message: 'Evenkeel failed to answer. Its log says why.' };

/** The routes that the proxy answers itself. They take no seat, and no brake holds them. */
export class OperatorRoutes {
  constructor(private readonly parts: RouteParts) {}

  handle(exchange: Exchange, authRequest: AuthRequest): void {
    const { target, method, rawHeaders } = exchange;
    const [path = ''] = target.split('?', 1);
    const query = new URLSearchParams(target.slice(path.length));
    const userAgent = userAgentText(rawHeaders);
    const errand: Errand = { exchange, authRequest, path, query, userAgent };
    const [, name = '', id] = ROUTE.exec(path.slice(ROUTE_PREFIX.length)) ?? [];
    const route = id === undefined ? name : `${name}/ID`;
    const action = this.parts.actions.get(route)?.get(method);
    this.parts.pacer.pace(authRequest, () => {
      if (action) this.serveOperator(errand, action, id ?? '');
      else this.serveAnyone(errand, route);
    });
  }

  private serveOperator(errand: Errand, action: Action, id: string): void {
    const { exchange, authRequest, path, query } = errand;
    this.parts.authorizer.authorize(
      authRequest,
      { verb: exchange.method.toLowerCase(), path },
      (verdict) => {
        const { caller } = verdict;
        if (caller) this.noteSender(errand, { caller, impersonated: undefined });
        if ('rejection' in verdict) {
          this.answer(errand, verdict.rejection);
          return;
        }
        const { operatorName } = verdict;
        errand.user = operatorName;
        // An operator who has given up must not find a brake set later.
        if (exchange.isClosed) return;
        Promise.resolve({ exchange, query, id, operatorName })
          .then(action)
          .catch((error: unknown) => {
            this.parts.log.error({ err: error, path }, 'an operator route failed');
            return BROKEN;
          })
          .then((response) => this.answer(errand, response))
          .catch(() => exchange.cut());
      },
    );
  }

  private serveAnyone(errand: Errand, route: string): void {
    const { authenticator, reports } = this.parts;
    authenticator.authenticate(errand.authRequest, (identity) => {
      if ('code' in identity) {
        this.answer(errand, identity);
        return;
      }
      const payer = this.noteSender(errand, identity);
      if (route !== 'self' || errand.exchange.method !== 'GET') {
        this.answer(errand, this.noSuchRoute(route));
      } else if (identity.caller) {
        const sender = { payer, caller: identity.caller.username, userAgent: errand.userAgent };
        this.answer(errand, reports.self(sender));
      } else {
        this.answer(errand, UNIDENTIFIED);
      }
    });
  }

  private noteSender(
    errand: Errand,
    { caller, impersonated }: Omit<Identity, 'headersAsProxy'>,
  ): Payer {
    const { tenancy } = this.parts;
    const request = { ...OWN_ROUTE, namespace: errand.query.get('namespace') ?? '' };
    const payer = caller
      ? tenancy.payerFor(caller, impersonated, request)
      : tenancy.unidentifiedPayer;
    errand.user = caller?.username;
    errand.tenant = payer.limitedBy.name;
    return payer;
  }

  private noSuchRoute(route: string): Rejection {
    const { actions } = this.parts;
    const methods = route === 'self' ? ['GET'] : [...(actions.get(route)?.keys() ?? [])];
    if (methods.length > 0) {
      return { code: 405, message: `${ROUTE_PREFIX}${route} takes only ${methods.join(' and ')}.` };
    }
    const routes = ['self', ...actions.keys()].join(', ');
    return { code: 404, message: `Evenkeel has no such route. ${ROUTE_PREFIX} has: ${routes}.` };
  }

  private answer(
    { exchange, authRequest, userAgent, user, tenant }: Errand,
    response: object,
  ): void {
    const rejection = 'code' in response ? (response as Rejection) : undefined;
    const { method, target } = exchange;
    this.parts.accessLog?.record({
      method,
      target,
      sourceIP: authRequest.client.address,
      userAgent,
      tenant,
      user,
      outcome: rejection ? 'refused' : 'completed',
      code: rejection?.code ?? 200,
    });
    const headers = ['Cache-Control', 'no-store'];
    if (tenant !== undefined)
      headers.push('X-Evenkeel-Tenant', tenant, 'Server-Timing', 'queue;dur=0');
    if (rejection) refuse(exchange, rejection, headers);
    else if (!exchange.isClosed) {
      const body = Buffer.from(`${JSON.stringify(response)}\n`);
      headers.push('Content-Type', 'application/json', 'Content-Length', String(body.length));
      exchange.writeHead(200, headers, false);
      exchange.end(body);
    }
  }
}
