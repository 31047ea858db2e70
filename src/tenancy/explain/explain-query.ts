import { badRequest } from '../../kube/status.ts';
import { ANONYMOUS, AUTHENTICATED, type UserInfo } from '../../kube/user-info.ts';
import { quote } from '../../util/printable.ts';
import { append } from '../index/pattern-index.ts';
import { homeNamespaceOf } from '../index/subject-index.ts';

const KEYS = ['user', 'group', 'extra', 'namespace'];
const NAMESPACE = /^(?:[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)?$/;

/** What `explain` is asked about. */
export interface ExplainQuery {
  readonly user: UserInfo;
  /** Empty for a request outside any namespace. */
  readonly namespace: string;
}

/** Reads `user=NAME&group=NAME&extra=KEY=VALUE&namespace=NAME`. `group` and `extra` may repeat. */
export function readExplainQuery(query: URLSearchParams): ExplainQuery {
  const unknown = [...query.keys()].find((key) => !KEYS.includes(key));
  if (unknown !== undefined) {
    throw badRequest(
      `${quote(unknown)} is not a parameter of explain; it takes ${KEYS.join(', ')}.`,
    );
  }
  const username = query.get('user') ?? '';
  if (username === '') throw badRequest('Name the user to explain.');
  const namespace = query.get('namespace') ?? '';
  if (!NAMESPACE.test(namespace)) {
    throw badRequest(
      `${quote(namespace)} is not a namespace: write up to 63 lower-case letters, digits or "-".`,
    );
  }
  const extra = new Map<string, string[]>();
  for (const pair of query.getAll('extra')) {
    const equalsAt = pair.indexOf('=');
    if (equalsAt < 1) throw badRequest(`Write an extra as KEY=VALUE, not ${quote(pair)}.`);
    append(extra, pair.slice(0, equalsAt).toLowerCase(), pair.slice(equalsAt + 1));
  }
  const user = {
    username,
    uid: '',
    groups: query.getAll('group'),
    extra: Object.fromEntries(extra),
  };
  return { user: withBuiltInGroups(user), namespace };
}

export function withBuiltInGroups(user: UserInfo): UserInfo {
  return { ...user, groups: [...new Set([...user.groups, ...impliedGroups(user)])] };
}

/** Those that the API server adds by itself. */
function impliedGroups(user: UserInfo): readonly string[] {
  if (user.username === ANONYMOUS.username) return ANONYMOUS.groups;
  const home = homeNamespaceOf(user);
  const ofAccount =
    home === undefined ? [] : ['system:serviceaccounts', `system:serviceaccounts:${home}`];
  return [...ofAccount, AUTHENTICATED];
}
