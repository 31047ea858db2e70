import { once } from 'node:events';
import { createSecureServer, type ServerHttp2Session } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { callMaker, WEBHOOK_LABEL } from '../load/calls.ts';
import { headersFor } from '../load/load-runner.ts';
import type { Route } from '../load/plan.ts';
import { ask, openTransport } from '../load/transport.ts';
import { waitUntil } from '../sandbox/wait-until.ts';
import type { Scenario } from '../scenario/scenario.ts';
import type { Fixture } from './fixtures.ts';
import type { Testbed } from './testbed.ts';

const CONFIGURATIONS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
const NAME = 'evenkeel-bench';

interface Review {
  readonly apiVersion: string;
  readonly kind: string;
  readonly request: { readonly uid: string; readonly dryRun?: boolean };
}

/**
 * Registers an admission webhook that waits, then reads an object through `route`, and allows the
 * write only if that worked. Gives a function that removes it.
 */
export async function startWebhook(
  testbed: Testbed,
  fixture: Fixture,
  route: Route,
  { webhookDelayMs, protocol, gzip }: Scenario,
): Promise<() => Promise<void>> {
  const callFor = callMaker(fixture.objects);
  const headers = headersFor(fixture.webhookToken ?? '', gzip);
  const transport = openTransport(route, protocol);
  let wasCalled = false;

  async function judge({ apiVersion, kind, request }: Review): Promise<object> {
    wasCalled = true;
    let allowed = true;
    if (!request.dryRun) {
      await sleep(webhookDelayMs, undefined, { ref: false });
      allowed = (await ask(transport, callFor('get'), headers)).status === 200;
    }
    return { apiVersion, kind, response: { uid: request.uid, allowed } };
  }

  const { cert, key } = testbed.serving;
  const sessions = new Set<ServerHttp2Session>();
  const server = createSecureServer({ cert, key, allowHTTP1: true }, (request, response) => {
    json(request)
      .then((review) => judge(review as Review))
      .then((verdict) => response.end(JSON.stringify(verdict)))
      .catch(() => response.destroy());
  });
  server.on('session', (session) => sessions.add(session));
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const { port } = server.address() as AddressInfo;

  await testbed.admin.call('POST', CONFIGURATIONS, configuration(port, testbed.ca));
  const { path, body = '' } = callFor('webhook-write');
  await waitUntil('the server to call the webhook', async () => {
    // Until then it may call the webhook of an earlier run, and fail.
    await testbed.admin.call('PUT', `${path}?dryRun=All`, JSON.parse(body) as object).catch(String);
    return wasCalled;
  });

  return async () => {
    transport.close();
    server.close();
    for (const session of sessions) session.destroy();
    await testbed.admin.call('DELETE', `${CONFIGURATIONS}/${NAME}`);
  };
}

function configuration(port: number, ca: string): object {
  const webhook = {
    name: 'slow.evenkeel-bench.invalid',
    clientConfig: { url: `https://127.0.0.1:${port}/`, caBundle: btoa(ca) },
    rules: [
      { operations: ['UPDATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'] },
    ],
    objectSelector: { matchLabels: { [WEBHOOK_LABEL]: 'true' } },
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    timeoutSeconds: 30,
  };
  return { metadata: { name: NAME }, webhooks: [webhook] };
}
