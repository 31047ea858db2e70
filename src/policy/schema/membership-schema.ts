// The parts of the policy that say who and what belongs to a tenant.
import { z } from 'zod';
import { LABEL_OPERATORS, type LabelSelector } from '../../kube/label-selector.ts';
import type { Subject } from '../policy.ts';
import { blankAs, expected, list, mapping, oneOf, text, visibleText } from './values.ts';

const LABEL_NAME = '[A-Za-z0-9](?:[\\w.-]{0,61}[A-Za-z0-9])?';
const LABEL_NAME_RULE =
  'up to 63 letters, digits, "-", "_" or ".", with a letter or digit at each end';
const LABEL_KEY = new RegExp(`^(?:[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?/)?${LABEL_NAME}$`);
const LABEL_KEY_RULE = 'a label key, such as owner or example.com/owner';
const SERVICE_ACCOUNT_NAME = /^[a-z0-9*.-]{1,253}$/;

/** Safe in a header and in a metric's label. */
export const TENANT_NAME = new RegExp(`^${LABEL_NAME}$`);

export const tenantName = text(`a name of ${LABEL_NAME_RULE}`, TENANT_NAME);

export const labelKey = text(LABEL_KEY_RULE, LABEL_KEY);

export const namespacePattern = text(
  'a namespace (up to 63 lower-case letters, digits or "-", with "*" for any text)',
  /^(?!-)[a-z0-9*-]{1,63}(?<!-)$/,
);

export const subject: z.ZodType<Subject> = mapping({
  kind: oneOf(['User', 'Group', 'ServiceAccount']),
  name: visibleText('a name', 1024),
  namespace: z.preprocess((input) => input || undefined, namespacePattern.optional()).optional(),
  apiGroup: text(
    'rbac.authorization.k8s.io or empty',
    /^(?:rbac\.authorization\.k8s\.io)?$/,
  ).nullish(),
}).transform(({ kind, name, namespace }, context) => {
  const fault = (key: string, message: string): never => {
    context.issues.push({ code: 'custom', input: name, path: [key], message });
    return z.NEVER;
  };
  if (kind !== 'ServiceAccount') {
    if (namespace === undefined) return { kind, name };
    return fault('namespace', `is only for a ServiceAccount; a ${kind} has none, so remove it`);
  }
  if (!SERVICE_ACCOUNT_NAME.test(name)) {
    return fault(
      'name',
      expected('the short, lower-case name of a service account')({ input: name }),
    );
  }
  if (namespace === undefined) return fault('namespace', 'is missing; a ServiceAccount needs one');
  return { kind, namespace, name };
});

const labelValue = text(`a label value of ${LABEL_NAME_RULE}`, new RegExp(`^(?:${LABEL_NAME})?$`));

const matchLabels = blankAs(
  {},
  z.record(z.string().regex(LABEL_KEY), labelValue, {
    error: (issue) =>
      issue.code === 'invalid_key'
        ? `is not ${LABEL_KEY_RULE}`
        : expected('a mapping of label keys to values')(issue),
  }),
).transform((labels): LabelSelector =>
  Object.entries(labels).map(([key, value]) => ({ key, operator: 'In', values: [value] })),
);

const matchExpression = mapping({
  key: labelKey,
  operator: oneOf(LABEL_OPERATORS),
  values: list(labelValue).optional(),
}).transform(({ key, operator, values = [] }, context) => {
  const needsValues = operator === 'In' || operator === 'NotIn';
  if (needsValues !== values.length > 0) {
    const message = `must ${needsValues ? 'list at least one value' : 'be empty'} for ${operator}`;
    context.issues.push({ code: 'custom', input: values, path: ['values'], message });
  }
  return { key, operator, values };
});

const selector = mapping({
  matchLabels: matchLabels.optional(),
  matchExpressions: list(matchExpression).optional(),
}).transform(({ matchLabels = [], matchExpressions = [] }) => [
  ...matchLabels,
  ...matchExpressions,
]);

/** As in Kubernetes, a blank selector matches nothing and `{}` matches everything. */
export const namespaceSelector = blankAs(undefined, selector.optional());
