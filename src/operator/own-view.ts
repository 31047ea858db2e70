// What someone who is no operator may see: their team's, or only their own if they are in no team.
import type { Brake, Sender } from '../admission/brakes/brake.ts';
import type { Brakes } from '../admission/brakes/brakes.ts';
import { ANONYMOUS } from '../kube/user-info.ts';
import { matchesPieces, piecesOf } from '../policy/pattern.ts';
import type { OwnView } from '../usage/history/excerpt.ts';

const SOME_NAMESPACES = '(some)';

export type OwnBrake = Omit<Brake, 'setBy' | 'tenant'>;

/** `default` holds strangers, and anyone can be anonymous. */
export function isInTeam({ payer }: Sender): boolean {
  return !payer.limitedBy.limitsPerFlow && payer.user !== ANONYMOUS.username;
}

export function ownViewOf(sender: Sender): OwnView {
  const { limitedBy, user: own, flow } = sender.payer;
  if (!isInTeam(sender))
    return { party: `${limitedBy.name} ${flow}`, isTeam: false, isOwn: ({ user }) => user === own };
  return {
    party: limitedBy.name,
    isTeam: true,
    isOwn: ({ tenant }) => `${tenant}/`.startsWith(`${limitedBy.name}/`),
  };
}

/** `tenantOfUser` goes by the name alone. */
export function brakesOn(
  sender: Sender,
  brakes: Brakes,
  tenantOfUser: (user: string) => string,
): OwnBrake[] {
  const { payer, caller } = sender;
  const view = ownViewOf(sender);
  const isOwnTenant = (tenant: string): boolean => view.isOwn({ tenant });
  const matchingNow = new Set(brakes.list(sender).map(({ id }) => id));
  return brakes.list().flatMap((brake) => {
    const { id, tenant, user, userAgent, verbs, resources, namespaces, qps, reason, expiresAt } =
      brake;
    const isAbove =
      tenant === payer.limitedBy.name ||
      (tenant !== undefined && tenant === payer.limitedBy.parent?.name);
    const isMe =
      user === undefined ||
      [payer.user, caller].some((name) => matchesPieces(piecesOf(user), name));
    const isOnTeam =
      tenant === undefined
        ? user !== undefined && isOwnTenant(tenantOfUser(user))
        : isOwnTenant(tenant);
    const isAimed =
      isOnTeam ||
      (isAbove && isMe) ||
      (tenant === undefined && (user === payer.user || user === caller));
    const hasHit =
      (namespaces.length === 0 && matchingNow.has(id)) ||
      brakes.tenantsRefusedBy(id).some(isOwnTenant);
    if (!isAimed && !hasHit) return [];
    return [
      {
        id,
        user: isOnTeam ? user : undefined,
        userAgent,
        verbs,
        resources,
        // Anyone can match a user agent or a pattern, and the namespaces may be a neighbour's.
        namespaces: isAimed || namespaces.length === 0 ? namespaces : [SOME_NAMESPACES],
        qps,
        reason,
        expiresAt,
      },
    ];
  });
}
