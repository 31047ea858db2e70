import type { Outcome } from '../admission/admission-request.ts';
import type { Authenticator } from '../auth/authenticator.ts';
import type { Identity } from '../auth/client-state.ts';
import type { OperatorAuthorizer } from '../auth/operator-authorizer.ts';
import { BAD_TOKEN } from '../auth/rejections.ts';
import { CLOSED, sendJson } from '../http/exchange.ts';
import type { Limits } from '../http/limits.ts';
import { parseRequest } from '../kube/request/parse-request.ts';
import { notFound, orThrow, Rejection, unavailable } from '../kube/status.ts';
import type { Payer } from '../policy/tenant.ts';
import type { ErrorResponder } from '../proxy/error-responder.ts';
import type { Recorder } from '../proxy/recorder.ts';
import type { RequestContext } from '../proxy/request-context.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';
import { ROUTE_PREFIX, type Actions } from './actions.ts';
import type { Reports } from './reports.ts';
import type { UsageActions } from './usage-actions.ts';

export interface RouteParts {
  readonly authenticator: Pick<Authenticator, 'authenticate'>;
  readonly authorizer: OperatorAuthorizer;
  readonly tenancy: Tenancy;
  readonly reports: Reports;
  readonly actions: Actions;
  readonly usage: UsageActions;
  readonly responder: ErrorResponder;
  readonly recorder: Recorder;
  readonly limits: Limits;
}

/** Nobody has ever been allowed this, so it makes nobody the guest of a namespace's tenant. */
const OWN_ROUTE = { ...orThrow(parseRequest('GET', ROUTE_PREFIX)), verb: '' };
const ROUTE = /^([a-z]+)(?:\/([\w.-]{1,64}))?$/;
const FOR_ANYONE = ['self', 'self/usage'];
const NO_STORE = ['Cache-Control', 'no-store'];

/** The routes that the proxy answers itself. They take no seat, and no brake holds them. */
export class OperatorRoutes {
  constructor(private readonly parts: RouteParts) {}

  async handle(request: RequestContext): Promise<void> {
    const { responder, recorder, limits } = this.parts;
    let outcome: Outcome = 'completed';
    try {
      request.checkHead(limits);
      await responder.paced.pace(request);
      const json = `${JSON.stringify(await this.answer(request))}\n`;
      sendJson(request.exchange, (request.status = 200), json, [
        ...NO_STORE,
        ...request.ownHeaders,
      ]);
    } catch (error) {
      outcome = responder.respond(request, error, NO_STORE);
    }
    recorder.log(request, outcome);
  }

  private async answer(request: RequestContext): Promise<object> {
    const { authenticator, authorizer, tenancy, reports, actions, usage } = this.parts;
    const { exchange, userAgent } = request;
    const { target, method } = exchange;
    const [path = ''] = target.split('?', 1);
    const query = new URLSearchParams(target.slice(path.length));
    const [, name = '', id = ''] = ROUTE.exec(path.slice(ROUTE_PREFIX.length)) ?? [];
    const route = id === '' ? name : `${name}/${name === 'self' ? id : 'ID'}`;
    const classify = ({ caller, impersonated }: Identity): Payer => {
      const info = { ...OWN_ROUTE, namespace: query.get('namespace') ?? '' };
      request.caller = caller?.username ?? '';
      return (request.payer = tenancy.payerFor(caller, impersonated, info));
    };

    const action = actions.get(route)?.get(method);
    if (action) {
      const { caller, operatorName } = await authorizer.authorize(request, {
        verb: method.toLowerCase(),
        path,
      });
      if (caller) classify({ caller });
      request.caller = orThrow(operatorName);
      // An operator who has given up must not find a brake set later.
      if (exchange.isClosed) throw CLOSED;
      return action({ exchange, query, id, operatorName: request.caller, payer: request.payer });
    }
    const soFar = await authenticator.authenticate(request);
    const identity = await (soFar.lookup ?? soFar);
    if (identity.isDenied) throw BAD_TOKEN;
    const payer = classify(identity);
    if (!FOR_ANYONE.includes(route) || method !== 'GET') throw noSuchRoute(route, actions);
    if (!identity.caller) throw unavailable('Evenkeel could not ask the API server who you are.');
    const sender = { payer, caller: request.caller, userAgent };
    return route === 'self' ? reports.self(sender) : usage.own(query, sender);
  }
}

function noSuchRoute(route: string, actions: Actions): Rejection {
  const methods = FOR_ANYONE.includes(route)
    ? 'GET'
    : [...(actions.get(route)?.keys() ?? [])].join(' and ');
  if (methods)
    return new Rejection(405, 'bad-request', `${ROUTE_PREFIX}${route} takes only ${methods}.`);
  const routes = [...FOR_ANYONE, ...actions.keys()].join(', ');
  return notFound(`Evenkeel has no such route. ${ROUTE_PREFIX} has: ${routes}.`);
}
