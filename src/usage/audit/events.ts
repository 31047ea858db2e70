// Finds the requests in the records of native, EKS, AKS and GKE logs. Fields are checked by hand, as a schema would halve the speed.
import { parseRequest } from '../../kube/request/parse-request.ts';
import type { RequestInfo } from '../../kube/request/request-info.ts';
import { Rejection } from '../../kube/status.ts';
import { parseJson } from '../../util/json.ts';
import { LIST_KEYS } from './records.ts';

const MAX_WRAPPINGS = 4;
const WRAPPER_KEYS = ['message', '@message', 'properties', 'log', 'jsonPayload', 'textPayload'];
const METHOD_BY_VERB = new Map(
  Object.entries({
    get: 'GET',
    list: 'GET',
    watch: 'GET',
    create: 'POST',
    update: 'PUT',
    deletecollection: 'DELETE',
  }),
);
/** gRPC's codes, as HTTP's. */
const STATUS_BY_CODE = new Map([
  [0, 200],
  [5, 404],
  [7, 403],
  [8, 429],
  [16, 401],
]);

export const OTHER_STAGE = 'another stage of a request that is counted once';

type Fields = Readonly<Partial<Record<string, unknown>>>;

export interface LoggedUser {
  readonly username: string;
  readonly groups: readonly string[];
  readonly extra: unknown;
}

export interface LoggedRequest {
  /** When it arrived. */
  readonly atMs: number;
  readonly durationMs: number | undefined;
  readonly user: LoggedUser;
  readonly impersonated: LoggedUser | undefined;
  readonly userAgent: string;
  readonly info: RequestInfo;
  readonly status: number;
}

export interface RequestListener {
  request(request: LoggedRequest): void;
  unusable(reason: string): void;
}

const fieldsOf = (value: unknown): Fields =>
  typeof value === 'object' && value !== null ? (value as Fields) : {};
const textOf = (value: unknown): string => (typeof value === 'string' ? value : '');

export class EventReader {
  /** An audit policy may leave that stage out, and watches then count at their end. */
  private hasSeenStart = false;

  constructor(private readonly listener: RequestListener) {}

  record(value: unknown, wrappings = 0): void {
    if (typeof value === 'string') return this.embedded(value, wrappings);
    const fields = fieldsOf(value);
    if (fields.requestURI !== undefined) return this.tell(this.native(fields));
    if (fields.protoPayload !== undefined) return this.tell(fromGke(fields));
    if (wrappings < MAX_WRAPPINGS) {
      const list = LIST_KEYS.map((key) => fields[key]).find(Array.isArray);
      if (list) return list.forEach((entry) => this.record(entry, wrappings + 1));
      const key = WRAPPER_KEYS.find((each) => fields[each] !== undefined);
      if (key) return this.record(fields[key], wrappings + 1);
    }
    if (Object.keys(fields).length > 0) this.listener.unusable('JSON, but no audit event');
  }

  private embedded(text: string, wrappings: number): void {
    if (!text.startsWith('{')) return this.listener.unusable('plain text of another log');
    const value = parseJson(text);
    if (value === undefined) this.listener.unusable('cut short');
    else this.record(value, wrappings + 1);
  }

  private tell(read: LoggedRequest | string): void {
    if (typeof read === 'string') this.listener.unusable(read);
    else this.listener.request(read);
  }

  private native(event: Fields): LoggedRequest | string {
    const { stage } = event;
    if (stage === 'RequestReceived') return OTHER_STAGE;
    const info = infoOf(textOf(event.verb), textOf(event.requestURI));
    if (!info) return 'no request that can be read';
    const isLong = info.lifetime !== 'short';
    if (stage === 'ResponseStarted') this.hasSeenStart = true;
    if (stage === 'ResponseStarted' ? !isLong : isLong && this.hasSeenStart) return OTHER_STAGE;
    const atMs = epochMsOf(event.requestReceivedTimestamp ?? event.timestamp);
    if (Number.isNaN(atMs)) return 'no time';
    const durationMs = epochMsOf(event.stageTimestamp) - atMs;
    const { code } = fieldsOf(event.responseStatus);
    return {
      atMs,
      durationMs: durationMs > 0 && !isLong ? durationMs : undefined,
      user: userOf(event.user),
      impersonated: event.impersonatedUser ? userOf(event.impersonatedUser) : undefined,
      userAgent: textOf(event.userAgent),
      info,
      status: typeof code === 'number' ? code : 200,
    };
  }
}

function fromGke(entry: Fields): LoggedRequest | string {
  const payload = fieldsOf(entry.protoPayload);
  const method = textOf(payload.methodName);
  if (payload.serviceName !== 'k8s.io' && !method.startsWith('io.k8s.'))
    return 'an entry of another Google service';
  const operation = fieldsOf(entry.operation);
  if (operation.last === true && operation.first !== true) return OTHER_STAGE;
  const name = textOf(payload.resourceName).replace(/^\//, '');
  const path = /^[^/]+\/v\d/.test(name)
    ? `/apis/${name}`.replace(/^\/apis\/core\//, '/api/')
    : `/${name}`;
  const info = infoOf(method.slice(method.lastIndexOf('.') + 1), path);
  const atMs = epochMsOf(entry.timestamp);
  if (!info || Number.isNaN(atMs)) return info ? 'no time' : 'no request that can be read';
  return {
    atMs,
    durationMs: undefined,
    user: userOf({ username: fieldsOf(payload.authenticationInfo).principalEmail }),
    impersonated: undefined,
    userAgent: textOf(fieldsOf(payload.requestMetadata).callerSuppliedUserAgent),
    info,
    status: STATUS_BY_CODE.get(Number(fieldsOf(payload.status).code ?? 0)) ?? 500,
  };
}

/** The log's verb wins: GKE leaves out the query, and adds the name to the path of a create. */
function infoOf(verb: string, uri: string): RequestInfo | undefined {
  const info = parseRequest(METHOD_BY_VERB.get(verb) ?? verb.toUpperCase(), uri);
  if (info instanceof Rejection || verb === '') return undefined;
  if (info.verb === verb) return info;
  return { ...info, verb, lifetime: verb === 'watch' ? 'watch' : info.lifetime };
}

function userOf(value: unknown): LoggedUser {
  const { username, groups, extra } = fieldsOf(value);
  const areTexts = Array.isArray(groups) && groups.every((group) => typeof group === 'string');
  return { username: textOf(username), groups: areTexts ? groups : [], extra };
}

let lastMinute = { text: '', epochMs: NaN };

/** `Date.parse` is slow and drops the microseconds, so for Kubernetes' own form it reads only the minute. */
function epochMsOf(value: unknown): number {
  const text = textOf(value);
  if (text.length !== 27 || !text.endsWith('Z')) return Date.parse(text);
  const minute = text.slice(0, 16);
  if (minute !== lastMinute.text) lastMinute = { text: minute, epochMs: Date.parse(`${minute}Z`) };
  return lastMinute.epochMs + 1000 * Number(text.slice(17, 26));
}
