import type { RequestInfo } from '../../kube/request/request-info.ts';
import { POD_NAME, type UserInfo } from '../../kube/user-info.ts';
import type { Payer } from '../../policy/tenant.ts';
import type { RankingName } from './consumers.ts';
import {
  addRates,
  SEAT_MS_PER_REQUEST,
  type Cost,
  type TenantActivity,
} from './tenant-activity.ts';
import type { TopK } from './top-k.ts';

/** Who asks for what. */
export interface Origin {
  readonly payer: Payer;
  readonly caller: string;
  readonly identity?: { readonly caller: UserInfo | undefined } | undefined;
  readonly userAgent: string;
  readonly info: RequestInfo;
}

/** One tenant in one period. */
export class ActivityWindow {
  requests = 0;
  waitMs = 0;
  heldSeatMs = 0;
  workSeatMs = 0;
  refused: Map<string, number> | undefined;
  wouldRefuse: Map<string, number> | undefined;

  constructor(readonly rankings: Readonly<Record<RankingName, TopK>> | undefined) {}

  /** Its work, and a little for each request. */
  get rankSeatMs(): number {
    let requests = this.requests;
    if (this.refused) for (const count of this.refused.values()) requests += count;
    return this.workSeatMs + requests * SEAT_MS_PER_REQUEST;
  }

  addTo(row: TenantActivity, perSecond: number): void {
    row.usedSeats += (this.heldSeatMs / 1000) * perSecond;
    row.workSeats = (row.workSeats ?? 0) + (this.workSeatMs / 1000) * perSecond;
    row.requestsPerSecond += this.requests * perSecond;
    row.waitMsPerSecond += this.waitMs * perSecond;
    if (this.refused) addRates(row.refusedPerSecond, this.refused, perSecond);
    if (this.wouldRefuse) addRates(row.wouldRefusePerSecond, this.wouldRefuse, perSecond);
  }

  charge(
    { payer, identity, userAgent, info }: Origin,
    requests: number,
    refused: number,
    cost: Cost,
  ): void {
    this.heldSeatMs += cost.heldSeatMs;
    this.workSeatMs += cost.workSeatMs;
    const { rankings } = this;
    if (!rankings) return;
    rankings.users.add(payer.user, requests, refused, cost);
    rankings.userAgents.add(userAgent, requests, refused, cost);
    rankings.requestKinds.add(kindOf(info), requests, refused, cost);
    const pod = identity?.caller?.extra[POD_NAME]?.[0];
    if (pod !== undefined) rankings.pods.add(`${pod} of ${payer.user}`, requests, refused, cost);
  }
}

/** Such as `list deployments.apps`, `create pods/exec` or `get /version`. */
export function kindOf(
  request: Pick<
    RequestInfo,
    'isResourceRequest' | 'verb' | 'path' | 'apiGroup' | 'resource' | 'subresource'
  >,
): string {
  const { verb, apiGroup, resource, subresource } = request;
  if (!request.isResourceRequest) return `${verb} ${request.path}`;
  return `${verb} ${resource}${apiGroup && `.${apiGroup}`}${subresource && `/${subresource}`}`;
}
