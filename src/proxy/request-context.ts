import type { Permit } from '../admission/permit.ts';
import type { AuthRequest, ClientState, Identity } from '../auth/client-state.ts';
import { userAgentText } from '../auth/credential-headers.ts';
import type { Exchange } from '../http/exchange.ts';
import type { HeaderLines } from '../http/headers.ts';
import { headBytesOf, headTooLarge, type Limits } from '../http/limits.ts';
import type { BodyStart } from '../http/read-body.ts';
import type { RequestInfo } from '../kube/request/request-info.ts';
import type { Rejection } from '../kube/status.ts';
import type { Payer } from '../policy/tenant.ts';
import type { Cost } from '../telemetry/activity/tenant-activity.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';
import type { Holders } from '../util/memory-budget.ts';

/** Many short header lines take far more memory than their text does. */
const BYTES_PER_STRING = 32;
/** What a connection takes in of a body that nobody reads yet: one HTTP/2 window. */
export const UNREAD_BODY_BYTES = 64 * 1024;
export const NO_BODY: BodyStart = { bytes: Buffer.alloc(0) };

/** All that is known of one request. Each phase adds its part, and the last one reads them all. */
export class RequestContext implements AuthRequest {
  readonly arrivedAtMs = performance.now();
  readonly rawHeaders: readonly string[];
  readonly userAgent: string;
  readonly headBytes: number;

  identity: Identity | undefined;
  /** Differs from the payer's user where a front end impersonates. Empty if it is not known. */
  caller = '';
  info: RequestInfo | undefined;
  payer: Payer | undefined;
  body = NO_BODY;
  /** Of the budget for request bodies. */
  reserved: { readonly holders: Holders; readonly bytes: number } | undefined;
  permit: Permit | undefined;
  dispatchedAtMs: number | undefined;
  /** The user that the API server takes it for. */
  sentAs = '';
  /** The cost that `top` knows of. Undefined until the request counts as served. */
  recordedCost: Cost | undefined;
  rejection: Rejection | undefined;
  /** These three are of the response. */
  status: number | undefined;
  auditId: string | undefined;
  bytes = 0;

  constructor(
    readonly exchange: Exchange,
    readonly client: ClientState,
  ) {
    this.rawHeaders = exchange.rawHeaders;
    this.userAgent = userAgentText(exchange.rawHeaders);
    this.headBytes = headBytesOf(exchange.target, exchange.rawHeaders);
  }

  get headMemoryBytes(): number {
    return this.headBytes + this.rawHeaders.length * BYTES_PER_STRING;
  }

  get heldBytes(): number {
    return this.headMemoryBytes + Math.min(this.exchange.bodyLength ?? Infinity, UNREAD_BODY_BYTES);
  }

  /** The proxy's own lines for the response. */
  get ownHeaders(): HeaderLines {
    if (this.payer === undefined) return [];
    const waitedMs = Math.round((this.permit?.waitedMs ?? 0) * 10) / 10;
    return ['X-Evenkeel-Tenant', this.payer.tenant.name, 'Server-Timing', `queue;dur=${waitedMs}`];
  }

  checkHead(limits: Limits): void {
    const hasTooManyLines = this.rawHeaders.length > 2 * limits.headerLines;
    if (this.headBytes > limits.headBytes || hasTooManyLines) throw headTooLarge(limits);
  }

  classify(info: RequestInfo, identity: Identity, tenancy: Tenancy): ClassifiedRequest {
    const payer = tenancy.payerFor(
      identity.caller,
      identity.impersonated,
      info,
      this.client.address,
    );
    this.client.lastPayer = payer.limitedBy.limitsPerFlow ? payer.flow : payer.limitedBy.name;
    [this.identity, this.info, this.payer] = [identity, info, payer];
    this.caller = identity.caller?.username ?? '';
    return this as ClassifiedRequest;
  }

  isClassified(): this is ClassifiedRequest {
    return this.info !== undefined;
  }
}

export type ClassifiedRequest = RequestContext & {
  readonly identity: Identity;
  readonly info: RequestInfo;
  readonly payer: Payer;
};
