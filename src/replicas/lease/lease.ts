import { DEAD_AFTER_MS } from '../membership.ts';
import type { Report } from './report.ts';

export const GROUP_LABEL = 'evenkeel.io/replica-group';
export const REPORT_ANNOTATION = 'evenkeel.io/report';

export interface GroupName {
  readonly namespace: string;
  readonly name: string;
}

export function leasesPath({ namespace }: GroupName): string {
  return `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
}

/** The spec is for people who list Leases: replicas read no time from it. */
export function leaseOf(group: GroupName, name: string, report: Report): object {
  return {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: {
      name,
      labels: { [GROUP_LABEL]: group.name },
      annotations: { [REPORT_ANNOTATION]: JSON.stringify(report) },
      // This tells the server to keep none, which would go to every replica with every renewal.
      managedFields: [{}],
    },
    spec: {
      holderIdentity: name,
      leaseDurationSeconds: DEAD_AFTER_MS / 1000,
      renewTime: new Date().toISOString().replace('Z', '000Z'),
    },
  };
}
