/** What a request asks for, as the API server reads it. An absent part is the empty string. */
export interface RequestInfo {
  readonly isResourceRequest: boolean;
  /** Percent-decoded, without the query. */
  readonly path: string;
  readonly verb: string;
  readonly apiGroup: string;
  readonly namespace: string;
  readonly resource: string;
  readonly subresource: string;
  readonly name: string;
  /** `stream` is exec, attach, port-forward, log, proxy and the server's other long-running paths. */
  readonly lifetime: 'short' | 'watch' | 'stream';
  readonly followsLog: boolean;
  /** The request's own `timeout`, if it has one that the server would honour. */
  readonly timeoutMs: number | undefined;
  /** Present for list, watch and deletecollection. */
  readonly listOptions: ListOptions | undefined;
}

export interface ListOptions {
  readonly labelSelector: string;
  readonly fieldSelector: string;
  /** 0 means no limit. */
  readonly limit: number;
  readonly resourceVersion: string;
  /** A watch that begins by sending every object: a streaming list, or no resource version, or `0`. */
  readonly sendsInitialEvents: boolean;
}

/** A watch or a followed log: a response that may never end, and that its client can take up again. */
export function isFollowed({ lifetime, followsLog }: RequestInfo): boolean {
  return lifetime === 'watch' || followsLog;
}

/** Any group may be served by an aggregated API server, which sets its own rules for bodies and upgrades. */
export function mayBeAggregated({ path }: RequestInfo): boolean {
  return path.startsWith('/apis/');
}
