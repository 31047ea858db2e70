import type { Credential } from '../../kubeconfig/credential.ts';
import { userAgentOf, withoutSubprotocolTokens } from '../credential-headers.ts';
import { isImpersonationHeader } from './headers.ts';

/** Turns the headers that would be forwarded into those to send over the proxy's own connections. */
export type HeadersAsProxy = (forwardedHeaders: readonly string[]) => string[];

const CALLER_MARK = 'evenkeel-caller=';
/** The audit log cuts a user agent at 1024 bytes, and the mark must come before that. */
const MAX_MARKED_AGENT_LENGTH = 256;

/**
 * Impersonation does not nest, so when a certificate's holder impersonates someone else, the audit
 * log would not show the holder. Its user agent then names it, which changes nobody's identity.
 */
export function headersAsProxy(
  credential: Pick<Credential, 'authorization'>,
  impersonationLines: readonly string[],
  holder: { readonly name: string; readonly isImpersonating: boolean },
): HeadersAsProxy {
  return (forwarded) => {
    const agent = userAgentOf(forwarded);
    // A mark of the caller's own making is followed by the true one.
    const isMarked = holder.isImpersonating || agent.includes(CALLER_MARK);
    const headers: string[] = [];
    for (let index = 0; index < forwarded.length; index += 2) {
      const name = forwarded[index] ?? '';
      const value = forwarded[index + 1] ?? '';
      const lowerName = name.toLowerCase();
      if (lowerName === 'authorization' || isImpersonationHeader(lowerName)) continue;
      if (lowerName === 'user-agent' && isMarked) continue;
      if (lowerName === 'sec-websocket-protocol') {
        const kept = withoutSubprotocolTokens(value);
        if (kept !== '') headers.push(name, kept);
      } else {
        headers.push(name, value);
      }
    }
    if (isMarked) headers.push('User-Agent', markedAgent(agent, holder.name));
    const { authorization } = credential;
    if (authorization !== undefined) headers.push('Authorization', authorization);
    headers.push(...impersonationLines);
    return headers;
  };
}

/** What comes before the first slash is the default field manager, and must stay as it is. */
function markedAgent(agent: string, holderName: string): string {
  const kept = agent.slice(0, MAX_MARKED_AGENT_LENGTH);
  return `${kept}${kept.includes('/') ? ' ' : '/'}${CALLER_MARK}${encodeURI(holderName)}`;
}
