import { ANONYMOUS, type UserInfo } from '../../kube/user-info.ts';
import type { Subject } from '../../policy/policy.ts';
import { PatternIndex } from './pattern-index.ts';

const SERVICE_ACCOUNT = /^system:serviceaccount:(([^:]+):[^:]+)$/;

/** The namespace of a service account; undefined for any other user. */
export function homeNamespaceOf({ username }: UserInfo): string | undefined {
  return SERVICE_ACCOUNT.exec(username)?.[2];
}

/** Finds the subjects that match a caller. */
export class SubjectIndex<T> {
  private readonly users = new PatternIndex<T>();
  private readonly groups = new PatternIndex<T>();
  /** By `NAMESPACE:NAME`. Pattern and text have one colon each, so no star reaches across it. */
  private readonly serviceAccounts = new PatternIndex<T>();

  add(subject: Subject, value: T): void {
    if (subject.kind === 'ServiceAccount') {
      this.serviceAccounts.add(`${subject.namespace}:${subject.name}`, value);
    } else {
      (subject.kind === 'User' ? this.users : this.groups).add(subject.name, value);
    }
  }

  match({ username, groups }: UserInfo): Set<T> {
    const found = new Set<T>();
    // Anyone can be anonymous, so it takes more than a broad pattern to let them in.
    const collect = username === ANONYMOUS.username ? 'collectExact' : 'collect';
    this.users[collect](username, found);
    for (const group of groups) this.groups[collect](group, found);
    const serviceAccount = SERVICE_ACCOUNT.exec(username)?.[1];
    if (serviceAccount !== undefined) this.serviceAccounts.collect(serviceAccount, found);
    return found;
  }
}
