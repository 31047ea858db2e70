import { parseDurationMs } from '../../util/duration.ts';
import { badRequest, type Rejection } from '../status.ts';
import { readListQuery } from './list-query.ts';
import type { ListOptions, RequestInfo } from './request-info.ts';
import {
  booleanOf,
  MAX_QUERY_PARAMETERS,
  parseQuery,
  percentDecode,
  type Query,
} from './url-encoding.ts';

const ORIGIN_FORM = /^\/[\x21-\x7e\x80-\xff]*$/;
const NO_QUERY: Query = new Map();
const VERB_BY_METHOD = new Map([
  ['GET', 'get'],
  ['HEAD', 'get'],
  ['POST', 'create'],
  ['PUT', 'update'],
  ['PATCH', 'patch'],
  ['DELETE', 'delete'],
]);
const STREAM_SUBRESOURCES = new Set(['attach', 'exec', 'log', 'portforward', 'proxy']);

const NOT_A_PATH = badRequest(
  'The request target must be a path that starts with "/". Percent-encode any spaces.',
);
const BAD_ESCAPE = badRequest(
  'The path has a "%" that two hex digits do not follow. Write a percent sign as "%25".',
);
const TOO_MANY_PARAMETERS = badRequest(
  `The query has more than ${MAX_QUERY_PARAMETERS} parameters. Send fewer.`,
);

/**
 * Classifies a request as kube-apiserver will. `rawTarget` is the target as it came off the wire, one
 * byte in each character; the answer holds only if those same bytes are forwarded.
 */
export function parseRequest(method: string, rawTarget: string): RequestInfo | Rejection {
  if (!ORIGIN_FORM.test(rawTarget)) return NOT_A_PATH;
  const queryAt = rawTarget.indexOf('?');
  const path = percentDecode(queryAt < 0 ? rawTarget : rawTarget.slice(0, queryAt));
  if (path === undefined) return BAD_ESCAPE;
  const query = queryAt < 0 ? NO_QUERY : parseQuery(rawTarget.slice(queryAt + 1));
  if (query === undefined) return TOO_MANY_PARAMETERS;
  return resourceRequest(method, path, query) ?? nonResourceRequest(method, path, query);
}

function resourceRequest(method: string, path: string, query: Query): RequestInfo | undefined {
  const segments = splitPath(path);
  const hasGroup = segments[0] === 'apis';
  if (!hasGroup && segments[0] !== 'api') return undefined;

  let at = hasGroup ? 3 : 2;
  const pathVerb =
    segments[at] === 'watch' || segments[at] === 'proxy' ? segments[at++] : undefined;
  if (at >= segments.length) return undefined;

  let namespace = '';
  if (segments[at] === 'namespaces') {
    namespace = segments[at + 1] ?? '';
    const next = segments[at + 2];
    if (next !== undefined && next !== 'status' && next !== 'finalize') at += 2;
  }

  let verb = pathVerb ?? VERB_BY_METHOD.get(method) ?? '';
  let name = segments[at + 1] ?? '';
  const subresource = verb === 'proxy' ? '' : (segments[at + 2] ?? '');
  let listOptions: ListOptions | undefined;
  if (verb === 'get' && name === '') {
    const list = readListQuery(query, false);
    verb = list.isWatch ? 'watch' : 'list';
    name = list.name;
    listOptions = list.options;
  } else if (verb === 'delete' && name === '') {
    verb = 'deletecollection';
    listOptions = { ...readListQuery(query, false).options, sendsInitialEvents: false };
  } else if (verb === 'watch') {
    listOptions = readListQuery(query, true).options;
  }

  const lifetime = lifetimeOf(verb, subresource);
  return {
    isResourceRequest: true,
    path,
    verb,
    apiGroup: hasGroup ? (segments[1] ?? '') : '',
    namespace,
    resource: segments[at] ?? '',
    subresource,
    name,
    lifetime,
    followsLog: subresource === 'log' && booleanOf(query, 'follow') === true,
    timeoutMs: lifetime === 'short' ? timeoutMsOf(query) : undefined,
    listOptions,
  };
}

function nonResourceRequest(method: string, path: string, query: Query): RequestInfo {
  const isStream = path.startsWith('/debug/pprof/');
  return {
    isResourceRequest: false,
    path,
    verb: method.toLowerCase(),
    apiGroup: '',
    namespace: '',
    resource: '',
    subresource: '',
    name: '',
    lifetime: isStream ? 'stream' : 'short',
    followsLog: false,
    timeoutMs: isStream ? undefined : timeoutMsOf(query),
    listOptions: undefined,
  };
}

/** Outer slashes go; empty, `.` and `..` segments stay. No segment past the ninth has a meaning. */
function splitPath(path: string): string[] {
  let start = 0;
  let end = path.length;
  while (start < end && path[start] === '/') start++;
  while (end > start && path[end - 1] === '/') end--;
  // `split` leaves compiled code for V8's runtime, which costs several times this loop.
  const segments: string[] = [];
  while (start <= end && segments.length < 9) {
    const slash = path.indexOf('/', start);
    const segmentEnd = slash < 0 ? end : slash;
    segments.push(path.slice(start, segmentEnd));
    start = segmentEnd + 1;
  }
  return segments;
}

function lifetimeOf(verb: string, subresource: string): RequestInfo['lifetime'] {
  if (verb === 'watch') return 'watch';
  return verb === 'proxy' || STREAM_SUBRESOURCES.has(subresource) ? 'stream' : 'short';
}

function timeoutMsOf(query: Query): number | undefined {
  const text = query.get('timeout');
  const timeoutMs = text === undefined ? undefined : parseDurationMs(text);
  return timeoutMs !== undefined && timeoutMs > 0 ? timeoutMs : undefined;
}
