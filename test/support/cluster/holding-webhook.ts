import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import type { Sandbox } from '../../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../../bench/sandbox/wait-until.ts';

/** An admission webhook that keeps each new ConfigMap with the label `held` in the server until released. */
export async function startHoldingWebhook(sandbox: Sandbox) {
  let held = [];
  let isHolding = true;
  const server = createServer(sandbox.serving, async (request, response) => {
    const review = await json(request);
    const { uid, dryRun } = review.request;
    if (isHolding && !dryRun) await new Promise((resolve) => held.push(resolve));
    const answer = { uid, allowed: !dryRun };
    response.end(JSON.stringify({ ...review, request: undefined, response: answer }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `https://127.0.0.1:${server.address().port}`;
  await sandbox.request(
    'POST',
    '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations',
    {
      metadata: { name: 'holding' },
      webhooks: [
        {
          name: 'holding.example.com',
          clientConfig: { url, caBundle: btoa(sandbox.ca) },
          rules: [
            {
              operations: ['CREATE'],
              apiGroups: [''],
              apiVersions: ['v1'],
              resources: ['configmaps'],
            },
          ],
          objectSelector: { matchLabels: { held: 'yes' } },
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          timeoutSeconds: 30,
        },
      ],
    },
  );
  const object = { metadata: { generateName: 'held-', labels: { held: 'yes' } } };
  await waitUntil('the webhook to be in force', async () => {
    const path = '/api/v1/namespaces/default/configmaps?dryRun=All';
    return (await sandbox.request('POST', path, object)).text.includes('denied the request');
  });

  return {
    object,
    heldCount: () => held.length,
    /** Lets all through until `responses` have come, and holds again after that. */
    async releaseFor(responses) {
      isHolding = false;
      for (const resolve of held) resolve();
      held = [];
      return Promise.all(responses).finally(() => (isHolding = true));
    },
    close: () => server.close().closeAllConnections(),
  };
}
