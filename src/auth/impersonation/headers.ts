import { headerLines } from '../../http/headers.ts';
import { badRequest, Rejection } from '../../kube/status.ts';
import { ANONYMOUS, AUTHENTICATED, UNAUTHENTICATED, type UserInfo } from '../../kube/user-info.ts';
import { headerText, headerValue } from '../credential-headers.ts';

const PREFIX = 'impersonate-';

const SERVICE_ACCOUNT =
  /^system:serviceaccount:([a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?):([-a-z0-9.]{1,253})$/;
const DNS_SUBDOMAIN_LABEL = /^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?$/;

/** What the verb `impersonate` must be allowed on. */
export interface ImpersonationTarget {
  readonly group: string;
  readonly version: string;
  readonly resource: string;
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name: string;
}

const NOT_TEXT = badRequest('an Impersonate-* header is not valid UTF-8; correct it');

// The API server's own answer to this is a 500.
const NO_USER = new Rejection(
  500,
  'bad-request',
  'groups, extras or a UID are impersonated without a user; add --as or Impersonate-User',
);

export function isImpersonationHeader(name: string): boolean {
  // The test of the first letter spares nearly every header the lower-casing.
  return (name.charCodeAt(0) | 0x20) === 0x69 && name.toLowerCase().startsWith(PREFIX);
}

/** Whom the `Impersonate-*` headers ask for, read as the API server reads them. */
export function parseImpersonation(
  rawHeaders: readonly string[],
): UserInfo | Rejection | undefined {
  if (!rawHeaders.some((part, i) => i % 2 === 0 && isImpersonationHeader(part))) return undefined;
  return userInHeaders(rawHeaders, PREFIX);
}

/** `X-Remote-*` headers have the same form. */
export function userInHeaders(
  rawHeaders: readonly string[],
  prefix: string,
): UserInfo | Rejection | undefined {
  let username: string | undefined;
  let uid: string | undefined;
  const groups: string[] = [];
  const extra = new Map<string, string[]>();
  for (const [rawName, value] of headerLines(rawHeaders)) {
    if (!rawName.toLowerCase().startsWith(prefix)) continue;
    const name = rawName.toLowerCase().slice(prefix.length);
    const text = headerText(value);
    if (text === undefined) return NOT_TEXT;
    if (name === 'user') username ??= text;
    else if (name === 'uid') uid ??= text;
    else if (name === 'group') groups.push(text);
    else if (name.startsWith('extra-')) {
      const key = decodeExtraKey(name.slice('extra-'.length));
      if (key === undefined) return NOT_TEXT;
      const values = extra.get(key) ?? [];
      values.push(text);
      extra.set(key, values);
    }
  }
  if (username) return { username, uid: uid ?? '', groups, extra: Object.fromEntries(extra) };
  return uid || groups.length > 0 || extra.size > 0 ? NO_USER : undefined;
}

/** The user that the API server makes of a request to impersonate. */
export function withImpliedGroups(asked: UserInfo): UserInfo {
  const namespace = serviceAccountOf(asked.username)?.namespace;
  const groups =
    namespace !== undefined && asked.groups.length === 0
      ? ['system:serviceaccounts', `system:serviceaccounts:${namespace}`]
      : [...asked.groups];
  if (!groups.includes(UNAUTHENTICATED)) {
    if (asked.username === ANONYMOUS.username) groups.push(UNAUTHENTICATED);
    else if (!groups.includes(AUTHENTICATED)) groups.push(AUTHENTICATED);
  }
  return { ...asked, groups };
}

/** In the order in which the API server checks them. */
export function impersonationTargets(asked: UserInfo): ImpersonationTarget[] {
  const core = { group: '', version: '' };
  const authentication = { group: 'authentication.k8s.io', version: 'v1' };
  const account = serviceAccountOf(asked.username);
  return [
    account
      ? { ...core, resource: 'serviceaccounts', ...account }
      : { ...core, resource: 'users', name: asked.username },
    ...asked.groups.map((name) => ({ ...core, resource: 'groups', name })),
    ...Object.entries(asked.extra).flatMap(([subresource, values]) =>
      values.map((name) => ({ ...authentication, resource: 'userextras', subresource, name })),
    ),
    ...(asked.uid === '' ? [] : [{ ...authentication, resource: 'uids', name: asked.uid }]),
  ];
}

/**
 * The header lines that make the API server see exactly this user, or undefined if there are none.
 * A server trims the spaces around a value, and an empty user would run as the proxy itself.
 */
export function identityLines(user: UserInfo, prefix: string): string[] | undefined {
  if (user.username === '') return undefined;
  const lines: [string, string][] = [['User', user.username]];
  for (const group of user.groups) lines.push(['Group', group]);
  if (user.uid !== '') lines.push(['Uid', user.uid]);
  for (const [key, values] of Object.entries(user.extra)) {
    for (const value of values) lines.push([`Extra-${encodeExtraKey(key)}`, value]);
  }
  if (!lines.every(([, text]) => survivesHeader(text))) return undefined;
  return lines.flatMap(([name, text]) => [prefix + name, headerValue(text)]);
}

/** No control character, no half of a surrogate pair, and no space at either end. */
function survivesHeader(text: string): boolean {
  return !/[\p{Cc}\p{Cs}]/u.test(text) && text.trim() === text;
}

function serviceAccountOf(username: string): { namespace: string; name: string } | undefined {
  const [, namespace, name] = SERVICE_ACCOUNT.exec(username) ?? [];
  if (namespace === undefined || name === undefined) return undefined;
  const isValid = name.split('.').every((label) => DNS_SUBDOMAIN_LABEL.test(label));
  return isValid ? { namespace, name } : undefined;
}

/** The API server takes a key with a bad escape literally. */
function decodeExtraKey(encoded: string): string | undefined {
  if (/%(?![0-9a-f]{2})/.test(encoded)) return encoded;
  try {
    return decodeURIComponent(encoded);
  } catch {
    return undefined;
  }
}

/** The server lower-cases the name before it decodes it, so capitals are escaped too. */
function encodeExtraKey(key: string): string {
  const escape = (byte: string): string => `%${Buffer.from(byte, 'latin1').toString('hex')}`;
  return headerValue(key).replace(/[^a-z0-9._-]/g, escape);
}
