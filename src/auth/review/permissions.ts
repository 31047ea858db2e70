import type { Log } from '../../telemetry/log.ts';
import { CREDENTIAL_ID } from '../certificate.ts';
import type { Permission, Reviewer } from './reviewer.ts';

const AUTHENTICATION = 'authentication.k8s.io';

const FOR_OPERATORS: readonly Permission[] = [
  { verb: 'create', group: 'authorization.k8s.io', resource: 'subjectaccessreviews' },
];
const FOR_CERTIFICATES: readonly Permission[] = [
  { verb: 'impersonate', group: '', resource: 'users' },
  { verb: 'impersonate', group: '', resource: 'groups' },
  {
    verb: 'impersonate',
    group: AUTHENTICATION,
    resource: 'userextras',
    subresource: CREDENTIAL_ID,
  },
  ...FOR_OPERATORS,
];

/** Only warns: a right may be granted later, or on purpose for some names alone. */
export async function warnOfMissingPermissions(
  reviewer: Reviewer,
  impersonates: boolean,
  log: Log,
): Promise<void> {
  const warn = async (permissions: readonly Permission[], consequence: string): Promise<void> => {
    const answers = await Promise.all(permissions.map((needed) => reviewer.mayProxy(needed)));
    const missing = permissions
      .filter((_, index) => answers[index]?.kind === 'denied')
      .map(({ verb, resource }) => `${verb} ${resource}`);
    if (missing.length > 0) log.warn(`the proxy may not ${missing.join(', ')}, so ${consequence}`);
  };
  await warn(
    FOR_OPERATORS,
    "top, explain and brake need the operator token; bind the ClusterRole system:auth-delegator to the proxy's user",
  );
  if (!impersonates) return;
  await warn(
    FOR_CERTIFICATES,
    'callers with client certificates can be refused; grant the role for them in docs/security.md',
  );
}
