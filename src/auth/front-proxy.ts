// The API server's request-header authentication: a front proxy shows its own certificate, and names the user in headers.
import { headerLines } from '../http/headers.ts';
import { Rejection } from '../kube/status.ts';
import { ANONYMOUS, AUTHENTICATED, UNAUTHENTICATED, type UserInfo } from '../kube/user-info.ts';
import { judgeCertificate, type ClientAuthorities } from './certificate.ts';
import type { ClientState, KnownIdentity } from './client-state.ts';
import { withoutSubprotocolTokens } from './credential-headers.ts';
import { identityLines, userInHeaders } from './impersonation/headers.ts';
import { AWKWARD_SUBJECT } from './rejections.ts';

const PREFIX = 'x-remote-';

/** The other front proxies that the API server accepts, such as its peers. */
export interface FrontProxies extends ClientAuthorities {
  /** Empty for any name. */
  readonly allowedNames: readonly string[];
}

/** The server then sees the user itself, and judges `Impersonate-*` headers itself. */
export function asFrontProxy(caller: UserInfo): KnownIdentity | Rejection {
  const lines = identityLines(caller, 'X-Remote-');
  if (!lines) return AWKWARD_SUBJECT;
  const headersAsProxy = (forwarded: readonly string[]): string[] => {
    const headers: string[] = [];
    for (const [name, value] of headerLines(forwarded)) {
      const offersProtocols = name === 'sec-websocket-protocol';
      const kept = offersProtocols ? withoutSubprotocolTokens(value) : value;
      if (name !== 'authorization' && !(offersProtocols && kept === '')) headers.push(name, kept);
    }
    return [...headers, ...lines];
  };
  return { caller, headersAsProxy };
}

/** Undefined unless a front proxy that the server would accept names a user. */
export function claimedBy(
  client: ClientState,
  rawHeaders: readonly string[],
  proxies: FrontProxies,
): KnownIdentity | Rejection | undefined {
  if (!isFrontProxy(client, proxies)) return undefined;
  const user = userInHeaders(rawHeaders, PREFIX);
  if (user === undefined || user instanceof Rejection) return undefined;
  const { username, groups } = user;
  const isComplete =
    username === ANONYMOUS.username ||
    groups.includes(AUTHENTICATED) ||
    groups.includes(UNAUTHENTICATED);
  return asFrontProxy(isComplete ? user : { ...user, groups: [...groups, AUTHENTICATED] });
}

function isFrontProxy(client: ClientState, { current, allowedNames }: FrontProxies): boolean {
  if (!client.certificate) return false;
  const last = client.frontProxyVerdict;
  if (last?.authorities === current && Date.now() <= last.untilEpochMs) return last.isAccepted;
  const verdict = judgeCertificate(client.certificate, current);
  const isAccepted =
    !(verdict instanceof Rejection) &&
    (allowedNames.length === 0 || allowedNames.includes(verdict.user.username));
  const untilEpochMs = verdict instanceof Rejection ? Infinity : verdict.untilEpochMs;
  client.frontProxyVerdict = { authorities: current, isAccepted, untilEpochMs };
  return isAccepted;
}
