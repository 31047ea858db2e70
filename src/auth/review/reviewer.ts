import { z } from 'zod';
import type { ApiClient } from '../../kube-client/api-client.ts';
import type { UserInfo } from '../../kube/user-info.ts';
import { atMostEvery, type Log } from '../../telemetry/log.ts';
import { messageOf } from '../../util/errors.ts';
import type { ImpersonationTarget } from '../impersonation/headers.ts';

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

const TIMEOUT_MS = 5000;
const WARNING_INTERVAL_MS = 30_000;

const tokenReviewSchema = z.object({
  status: z.object({
    authenticated: z.boolean().default(false),
    user: z
      .object({
        username: z.string().default(''),
        uid: z.string().default(''),
        groups: z.array(z.string()).default([]),
        extra: z.record(z.string(), z.array(z.string())).default({}),
      })
      .optional(),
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

  async whoHolds(token: string): Promise<TokenAnswer> {
    const response = await this.create(
      'authentication',
      'TokenReview',
      { token },
      tokenReviewSchema,
    );
    if (!response) return { kind: 'failed' };
    const { authenticated, user } = response.status;
    return authenticated && user ? { kind: 'granted', user } : { kind: 'denied' };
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
    const response = await this.create('authorization', kind, spec, accessReviewSchema);
    if (!response) return { kind: 'failed' };
    return { kind: response.status.allowed ? 'granted' : 'denied', reason: response.status.reason };
  }

  /** The response is never logged: a TokenReview's repeats the token. */
  private async create<T>(
    group: 'authentication' | 'authorization',
    kind: string,
    spec: object,
    schema: z.ZodType<T>,
  ): Promise<T | undefined> {
    const apiVersion = `${group}.k8s.io/v1`;
    let fault: string;
    try {
      const { status, text } = await this.api.request({
        method: 'POST',
        path: `/apis/${apiVersion}/${kind.toLowerCase()}s`,
        body: { apiVersion, kind, spec },
        timeoutMs: TIMEOUT_MS,
      });
      if (status === 201 || status === 200) return schema.parse(JSON.parse(text));
      fault = adviceFor(status);
    } catch (error) {
      const isGarbled = error instanceof SyntaxError || error instanceof z.ZodError;
      const cause = isGarbled ? 'the response is no review' : messageOf(error);
      fault = `${cause}; check the API server, and its address and CA in the kubeconfig`;
    }
    if (this.mayWarn()) this.log.warn(`cannot create a ${kind}: ${fault}`);
    return undefined;
  }
}

function adviceFor(status: number): string {
  if (status === 401) return "the API server rejects the proxy's own credential; renew it";
  if (status === 403) return "bind the ClusterRole system:auth-delegator to the proxy's user";
  return `the API server answered ${status}; check its health`;
}
