import { z } from 'zod';
import { readDocument } from '../../policy/yaml/read-document.ts';
import { formatFault } from '../../policy/fault.ts';
import { UserError } from '../../util/errors.ts';
import { readText } from '../../util/files.ts';
import { fault, ok, skipped, warning, type Finding } from '../finding.ts';
import type { Installed } from '../installed.ts';

const strings = z.array(z.string()).nullish();
const resources = z.object({
  group: z.string().nullish(),
  resources: strings,
  resourceNames: strings,
});
const auditPolicySchema = z.object({
  rules: z.array(
    z.object({
      level: z.enum(['None', 'Metadata', 'Request', 'RequestResponse']),
      ...{ users: strings, userGroups: strings, verbs: strings, namespaces: strings },
      resources: z.array(resources).nullish(),
      nonResourceURLs: strings,
    }),
  ),
});

export type AuditPolicy = z.output<typeof auditPolicySchema>;

export function readAuditPolicy(path: string): AuditPolicy {
  const reading = readDocument(readText(path, '--audit-policy'), auditPolicySchema, 'audit policy');
  if ('value' in reading) return reading.value;
  throw new UserError(reading.faults.map((each) => formatFault(path, each)).join('\n'));
}

export function checkAudit(installed: Installed, policy: AuditPolicy | undefined): Finding[] {
  if (!policy)
    return [skipped('the API does not show the audit policy', 'pass its file with --audit-policy')];
  const { user, namespace, replicas } = installed;
  const groups = [
    'system:authenticated',
    'system:serviceaccounts',
    `system:serviceaccounts:${namespace}`,
  ];
  const allows = (values: string[] | null | undefined, ...given: string[]): boolean =>
    !values?.length || given.some((value) => values.includes(value));
  const levelOf = (verb: string, group: string, resource: string, where: string): string =>
    policy.rules.find(
      (rule) =>
        allows(rule.users, user) &&
        allows(rule.userGroups, ...groups) &&
        allows(rule.verbs, verb) &&
        allows(rule.namespaces, where) &&
        !rule.nonResourceURLs?.length &&
        (!rule.resources?.length ||
          rule.resources.some(
            (each) =>
              (each.group ?? '') === group &&
              allows(each.resources, resource, '*') &&
              !each.resourceNames?.length,
          )),
    )?.level ?? 'None';

  const findings = [];
  const leaseLevel = levelOf('patch', 'coordination.k8s.io', 'leases', namespace);
  if (leaseLevel !== 'None') {
    const message = `each renewal of a Lease is logged at level ${leaseLevel}, up to once a second for each replica`;
    findings.push(warning(message, `put a rule with level None first, for ${user} and leases`));
  }
  const logsTokens = levelOf('create', 'authentication.k8s.io', 'tokenreviews', '').startsWith(
    'Request',
  );
  if (logsTokens && replicas.some(({ status }) => !status)) {
    const message = "a replica of 0.1.0 copies callers' tokens into the audit log";
    findings.push(fault(message, 'upgrade, and then replace those tokens'));
  }
  return findings.length > 0
    ? findings
    : [ok("the audit policy leaves out the proxy's routine writes")];
}
