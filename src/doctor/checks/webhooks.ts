import type { V1MutatingWebhook, V1MutatingWebhookConfiguration } from '@kubernetes/client-node';
import { getObject, listAll, type Plain } from '../../kube-client/objects.ts';
import { selects, type Labels, type LabelSelector } from '../../kube/label-selector.ts';
import { fault, ok, warning, type Finding } from '../finding.ts';
import type { Installed } from '../installed.ts';
import { routedNamespaces } from './routing.ts';

const AUTHENTICATION = 'authentication.k8s.io';

type Webhook = Plain<V1MutatingWebhook>;

/** Others' webhooks that stand between the proxy and the API server. Their `matchConditions` are not evaluated. */
export async function checkWebhooks(installed: Installed): Promise<Finding[]> {
  const { api, namespace, deployment, replicas } = installed;
  const routed = await routedNamespaces(installed);
  const ownLabels = (await getObject(api, `/api/v1/namespaces/${namespace}`))?.metadata.labels;
  const podLabels = deployment.spec?.template.metadata?.labels;
  const findings = [];
  for (const kind of ['mutating', 'validating']) {
    const path = `/apis/admissionregistration.k8s.io/v1/${kind}webhookconfigurations`;
    const configurations = await listAll<V1MutatingWebhookConfiguration>(api, path);
    for (const webhook of configurations.flatMap(({ webhooks = [] }) => webhooks)) {
      const { name, failurePolicy, clientConfig, namespaceSelector, objectSelector } = webhook;
      const isHere = matches(namespaceSelector, ownLabels);
      const home = clientConfig.service?.namespace ?? '';
      const leaveOut = `leave the namespace ${namespace} out of its namespaceSelector`;
      const judgesOwnPods =
        isHere && takes(webhook, 'CREATE', '', 'pods') && matches(objectSelector, podLabels);
      if (judgesOwnPods && failurePolicy !== 'Ignore' && routed.includes(home)) {
        const message = `${name} must admit the proxy's pods, but runs in the routed namespace ${home}: if both are down, neither can start`;
        findings.push(fault(message, `stop routing ${home}, or ${leaveOut}`));
      }
      if (
        isHere &&
        takes(webhook, 'UPDATE', 'coordination.k8s.io', 'leases') &&
        matches(objectSelector, {})
      )
        findings.push(
          warning(`${name} is called for each renewal of the replicas' Leases`, leaveOut),
        );
      if (
        takes(webhook, 'CREATE', AUTHENTICATION, 'selfsubjectreviews') &&
        matches(objectSelector, {})
      ) {
        const advice = `leave the group ${AUTHENTICATION} out of its rules`;
        findings.push(
          warning(`${name} is called for each lookup of a token, and delays it`, advice),
        );
      }
      if (
        takes(webhook, 'CREATE', AUTHENTICATION, 'tokenreviews') &&
        replicas.some(({ status }) => !status)
      )
        findings.push(
          fault(
            `${name} gets callers' tokens from a replica of 0.1.0`,
            'upgrade, and then replace those tokens',
          ),
        );
    }
  }
  return findings.length > 0 ? findings : [ok("no webhook is in the proxy's way")];
}

function takes(
  { rules = [] }: Webhook,
  operation: string,
  group: string,
  resource: string,
): boolean {
  const has = (values: string[] | undefined, value: string): boolean =>
    (values ?? []).some((each) => [value, '*', '*/*'].includes(each));
  const scope = group === AUTHENTICATION ? 'Cluster' : 'Namespaced';
  return rules.some(
    (rule) =>
      has(rule.operations, operation) &&
      has(rule.apiGroups, group) &&
      has(rule.resources, resource) &&
      has([rule.scope ?? '*'], scope),
  );
}

function matches(selector: Webhook['objectSelector'], labels: Labels = {}): boolean {
  const { matchLabels = {}, matchExpressions = [] } = selector ?? {};
  const requirements = [
    ...Object.entries(matchLabels).map(([key, value]) => ({
      key,
      operator: 'In',
      values: [value],
    })),
    ...matchExpressions.map((expression) => ({ values: [], ...expression })),
  ];
  return selects(requirements as LabelSelector, labels);
}
