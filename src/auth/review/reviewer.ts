import { z } from 'zod';
import type { ApiClient } from '../../kube-client/api-client.ts';
import type { UserInfo } from '../../kube/user-info.ts';
import { atMostEvery, type Log } from '../../telemetry/log.ts';
import type { ApiRequest } from '../../upstream/servers/server-client.ts';
import { messageOf } from '../../util/errors.ts';
import { headerValue } from '../credential-headers.ts';
import type { ImpersonationTarget } from '../impersonation/headers.ts';
import type { ReviewSource } from './review-queue.ts';

export type TokenAnswer =
  { readonly kind: 'granted'; readonly user: UserInfo } | { readonly kind: 'denied' | 'failed' };

export interface AccessAnswer {
  readonly kind: 'granted' | 'denied' | 'failed';
  readonly reason?: string;
}

export interface Permission {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string;
}

interface Review extends Pick<ApiRequest, 'timeoutMs' | 'asCaller'> {
  readonly body: { readonly apiVersion: string; readonly kind: string };
}

const TIMEOUT_MS = 5000;
const WARNING_INTERVAL_MS = 30_000;

const selfReviewSchema = z.object({
  status: z.object({
    userInfo: z.object({
      username: z.string().default(''),
      uid: z.string().default(''),
      groups: z.array(z.string()).default([]),
      extra: z.record(z.string(), z.array(z.string())).default({}),
    }),
  }),
});
const accessReviewSchema = z.object({
  status: z.object({ allowed: z.boolean(), reason: z.string().optional() }),
});

/** Puts questions about callers to the API server. A failure is an answer, and is logged. */
export class Reviewer {
  private readonly mayWarn = atMostEvery(WARNING_INTERVAL_MS);

  constructor(
    private readonly api: Pick<ApiClient, 'request'>,
    private readonly log: Log,
  ) {}

  /**
   * Asks with the token itself, in the header where the caller had it. In the body of a TokenReview it
   * would reach the audit log and admission webhooks.
   */
  async whoHolds(
    token: string,
    { address, isSuspect }: ReviewSource,
    timeoutMs = TIMEOUT_MS,
  ): Promise<TokenAnswer> {
    // A WebSocket's token may hold what no header can, and no real token does.
    if (/[^!-~\u0080-\uffff]/.test(token)) return { kind: 'denied' };
    const asCaller = { authorization: `Bearer ${headerValue(token)}`, address, isSuspect };
    const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
    const response = await this.create({ body, timeoutMs, asCaller }, selfReviewSchema);
    return typeof response === 'string'
      ? { kind: response }
      : { kind: 'granted', user: response.status.userInfo };
  }

  mayImpersonate(caller: UserInfo, target: ImpersonationTarget): Promise<AccessAnswer> {
    const { username: user, uid, groups, extra } = caller;
    const resourceAttributes = { verb: 'impersonate', ...target };
    return this.access('SubjectAccessReview', { user, uid, groups, extra, resourceAttributes });
  }

  mayCall(caller: UserInfo, verb: string, path: string): Promise<AccessAnswer> {
    const { username: user, uid, groups, extra } = caller;
    const nonResourceAttributes = { verb, path };
    return this.access('SubjectAccessReview', { user, uid, groups, extra, nonResourceAttributes });
  }

  mayProxy(resourceAttributes: Permission): Promise<AccessAnswer> {
    return this.access('SelfSubjectAccessReview', { resourceAttributes });
  }

  private async access(kind: string, spec: object): Promise<AccessAnswer> {
    const body = { apiVersion: 'authorization.k8s.io/v1', kind, spec };
    const response = await this.create({ body, timeoutMs: TIMEOUT_MS }, accessReviewSchema);
    if (typeof response === 'string') return { kind: response };
    return { kind: response.status.allowed ? 'granted' : 'denied', reason: response.status.reason };
  }

  /** The response is never logged: whatever answers may repeat the request. */
  private async create<T extends object>(
    review: Review,
    schema: z.ZodType<T>,
  ): Promise<T | 'denied' | 'failed'> {
    const { apiVersion, kind } = review.body;
    const path = `/apis/${apiVersion}/${kind.toLowerCase()}s`;
    let fault: string;
    try {
      const { status, text } = await this.api.request({ ...review, method: 'POST', path });
      if (status === 201 || status === 200) return schema.parse(JSON.parse(text));
      if (status === 401 && review.asCaller) return 'denied';
      fault = adviceFor(status, review);
    } catch (error) {
      const isGarbled = error instanceof SyntaxError || error instanceof z.ZodError;
      const cause = isGarbled ? 'the response is no review' : messageOf(error);
      fault = `${cause}; check the API server, and its address and CA in the kubeconfig`;
    }
    if (this.mayWarn()) this.log.warn(`cannot create a ${kind}: ${fault}`);
    return 'failed';
  }
}

function adviceFor(status: number, { asCaller }: Review): string {
  if (status === 403 && asCaller)
    return 'a caller may not ask who it is, and pays as unidentified; bind the ClusterRole system:basic-user to it';
  if (status === 401) return "the API server rejects the proxy's own credential; renew it";
  if (status === 403) return "bind the ClusterRole system:auth-delegator to the proxy's user";
  return `the API server answered ${status}; check its health`;
}
