import { ANONYMOUS, AUTHENTICATED, UNAUTHENTICATED, type UserInfo } from '../../kube/user-info.ts';
import { matchesPieces, piecesOf } from '../../policy/pattern.ts';
import {
  DEFAULT_TENANT,
  SYSTEM_TENANT,
  type PolicyTenant,
  type Subject,
} from '../../policy/policy.ts';
import type { RoutedUsers } from '../../telemetry/activity/routed-users.ts';
import { Caller } from '../../tenancy/caller.ts';
import { homeNamespaceOf } from '../../tenancy/index/subject-index.ts';
import type { Tenancy } from '../../tenancy/tenancy.ts';
import type { DumpRow } from './dump.ts';

const MASTERS_LEVEL = 'exempt';
const NODE_PREFIX = 'system:node:';

/** Whose a direct user is. */
export interface Attribution {
  /** Nothing but a user's own identity decides this. It is `default` for a stranger. */
  readonly tenant: PolicyTenant;
  /** Who is judged as one: a tenant with its sub-tenants, or one flow of `default`. */
  readonly party: string;
  readonly mayConfine: boolean;
  /** For a stranger, the tenant that holds the namespace of its request. Anyone can name that. */
  readonly guess: string | undefined;
}

export function mayConfineTenant({ name, parent, exempt, shared, mode }: PolicyTenant): boolean {
  return (parent?.name ?? name) !== SYSTEM_TENANT && !exempt && !shared && mode === 'enforce';
}

/** The dump names a user but not its groups. Those come from its name, or from its requests through the proxy. */
export class Attributor {
  constructor(
    private readonly tenancy: Tenancy,
    private readonly routed: Pick<RoutedUsers, 'userNamed'>,
  ) {}

  attribute({
    user: username,
    level,
    namespace,
  }: Pick<DumpRow, 'user' | 'level' | 'namespace'>): Attribution {
    const known = this.routed.userNamed(username);
    const caller = this.callerOf(known ?? impliedUser(username, level));
    const { tenant } = caller.payerIn('', false);
    const isStranger =
      tenant.name === DEFAULT_TENANT && !known && caller.homeNamespace === undefined;
    return {
      tenant,
      party: tenant.limitsPerFlow
        ? `${tenant.name} ${caller.defaultFlow}`
        : (tenant.parent ?? tenant).name,
      mayConfine: [tenant, ...caller.memberships].every(mayConfineTenant),
      guess: isStranger ? caller.holdersOf(namespace)[0]?.name : undefined,
    };
  }

  /** The one tenant of all service accounts in the namespace, present and future, if there is one. */
  tenantOfAccountsIn(namespace: string): PolicyTenant | undefined {
    const prefix = `system:serviceaccount:${namespace}:`;
    // No real account has this name, so only what holds for all of them matches.
    const { tenant } = this.attribute({ user: `${prefix}?`, level: '', namespace: '' });
    const mayPickOne = (subject: Subject): boolean => {
      if (subject.kind === 'ServiceAccount')
        return matchesPieces(piecesOf(subject.namespace), namespace);
      const [start = '', afterStar] = piecesOf(subject.name);
      return (
        subject.kind === 'User' &&
        (start.startsWith(prefix) || (afterStar !== undefined && prefix.startsWith(start)))
      );
    };
    const { name } = tenant.parent ?? tenant;
    const isShared = this.tenancy.index.policy.tenants.some(
      (other) => other.name !== name && other.subjects.some(mayPickOne),
    );
    return isShared || tenant.limitsPerFlow ? undefined : tenant;
  }

  private callerOf(user: UserInfo): Caller {
    return new Caller(user, this.tenancy.index, {
      get: (name) => this.tenancy.namespaceNamed(name),
    });
  }
}

function impliedUser(username: string, level: string): UserInfo {
  const user = { username, uid: '', groups: [], extra: {} };
  const home = homeNamespaceOf(user);
  const groups = [
    username === ANONYMOUS.username ? UNAUTHENTICATED : AUTHENTICATED,
    ...(home === undefined ? [] : ['system:serviceaccounts', `system:serviceaccounts:${home}`]),
    ...(username.startsWith(NODE_PREFIX) ? ['system:nodes'] : []),
    ...(level === MASTERS_LEVEL ? ['system:masters'] : []),
  ];
  return { ...user, groups };
}
