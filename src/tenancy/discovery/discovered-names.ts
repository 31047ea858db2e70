// What a rule of `discover` finds in one namespace or one caller.
import { createHash } from 'node:crypto';
import type { Labels } from '../../kube/label-selector.ts';
import { ANONYMOUS, type UserInfo } from '../../kube/user-info.ts';
import { SYSTEM_NAMESPACE, TENANT_PLACEHOLDER, type DiscoveryRule } from '../../policy/policy.ts';
import { TENANT_NAME } from '../../policy/schema/membership-schema.ts';

const HASH_LENGTH = 12;
const STEM_LENGTH = 50;

const expressions = new WeakMap<DiscoveryRule, RegExp>();

export function isOfNamespaces({ from }: DiscoveryRule): boolean {
  return from === 'namespaceLabel' || from === 'namespacePattern';
}

export function nameInNamespace(
  rule: DiscoveryRule,
  namespace: string,
  labels: Labels,
): string | undefined {
  // A tenant that held it would take the control plane's own requests there away from `system`.
  if (namespace === SYSTEM_NAMESPACE) return undefined;
  let value: string | undefined;
  if (rule.from === 'namespacePattern') value = expressionOf(rule).exec(namespace)?.[1];
  if (rule.from === 'namespaceLabel' && Object.hasOwn(labels, rule.value))
    value = labels[rule.value];
  return value ? tenantNameFor(value) : undefined;
}

export function namesInCaller({ from, value }: DiscoveryRule, user: UserInfo): string[] {
  if (user.username === ANONYMOUS.username) return [];
  let values: readonly string[] = [];
  if (from === 'groupPrefix') {
    values = user.groups
      .filter((group) => group.startsWith(value))
      .map((group) => group.slice(value.length));
  } else if (from === 'userExtra' && Object.hasOwn(user.extra, value)) {
    values = user.extra[value] ?? [];
  }
  return values.filter((found) => found !== '').map(tenantNameFor);
}

/** The name is the shortest that fits, so that what a star stands for cannot make new tenants. */
function expressionOf(rule: DiscoveryRule): RegExp {
  let expression = expressions.get(rule);
  if (expression === undefined) {
    const source = rule.value.replaceAll('*', '.*').replace(TENANT_PLACEHOLDER, '(.+?)');
    expressions.set(rule, (expression = new RegExp(`^${source}$`)));
  }
  return expression;
}

/**
 * A name goes into headers, labels and terminals. A value that is not fit for that keeps what it can,
 * and gets a hash so that it stays apart from every other value.
 */
export function tenantNameFor(value: string): string {
  if (TENANT_NAME.test(value)) return value;
  const words = value.slice(0, STEM_LENGTH).match(/[A-Za-z0-9]+/g) ?? [];
  const hash = createHash('sha256').update(value).digest('hex').slice(0, HASH_LENGTH);
  return [...words, hash].join('-');
}
