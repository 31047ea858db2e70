import type { RequestInfo } from '../kube/request/request-info.ts';
import type { Payer } from '../policy/tenant.ts';

export interface AdmissionRequest {
  readonly payer: Payer;
  readonly request: RequestInfo;
  readonly bodyBytes: number;
  readonly userAgent?: string;
  /** It may turn into a tunnel. */
  readonly asksToUpgrade?: boolean;
}

/** `failed`: the API server gave no whole response. `aborted`: the client left. */
export type Outcome = 'completed' | 'failed' | 'aborted';
