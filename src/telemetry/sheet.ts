import type { RequestInfo } from '../kube/request-info.ts';
import type { Leaderboard } from './leaderboard.ts';
import type { BoardName } from './spenders.ts';
import { addRates, SEAT_MS_PER_REQUEST, type TenantActivity } from './tenant-activity.ts';

/** Who asks for what. */
export interface Origin {
  readonly payer: { readonly tenant: { readonly name: string }; readonly user: string };
  readonly userAgent: string;
  readonly request: RequestInfo;
}

/** One tenant in one period. */
export class Sheet {
  requests = 0;
  waitMs = 0;
  seatMs = 0;
  refused: Map<string, number> | undefined;
  wouldRefuse: Map<string, number> | undefined;

  constructor(readonly boards: Readonly<Record<BoardName, Leaderboard>> | undefined) {}

  /** Its cost, and a little for each request. */
  get workSeatMs(): number {
    let requests = this.requests;
    if (this.refused) for (const count of this.refused.values()) requests += count;
    return this.seatMs + requests * SEAT_MS_PER_REQUEST;
  }

  addTo(row: TenantActivity, perSecond: number): void {
    row.usedSeats += (this.seatMs / 1000) * perSecond;
    row.requestsPerSecond += this.requests * perSecond;
    row.waitMsPerSecond += this.waitMs * perSecond;
    if (this.refused) addRates(row.refusedPerSecond, this.refused, perSecond);
    if (this.wouldRefuse) addRates(row.wouldRefusePerSecond, this.wouldRefuse, perSecond);
  }

  rank({ payer, userAgent, request }: Origin, requests: number, refused: number, ms: number): void {
    const { boards } = this;
    if (!boards) return;
    boards.users.add(payer.user, requests, refused, ms);
    boards.userAgents.add(userAgent, requests, refused, ms);
    boards.requestKinds.add(kindOf(request), requests, refused, ms);
  }
}

/** Such as `list deployments.apps`, `create pods/exec` or `get /version`. */
function kindOf(request: RequestInfo): string {
  const { verb, apiGroup, resource, subresource } = request;
  if (!request.isResourceRequest) return `${verb} ${request.path}`;
  return `${verb} ${resource}${apiGroup && `.${apiGroup}`}${subresource && `/${subresource}`}`;
}
