import assert from 'node:assert/strict';
import { createInterface } from 'node:readline';
import type { Sandbox } from '../../../bench/sandbox/sandbox.ts';
import { waitUntil } from '../../../bench/sandbox/wait-until.ts';
import { headerRecord } from '../../../src/http/headers.ts';
import { createClient, type ClientOptions, type Protocol } from './client.ts';

const WHOAMI_PATH = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
const WHOAMI_BODY = '{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}';

const tenantOf = (response) =>
  response.header('x-evenkeel-tenant') ?? response.header('X-Evenkeel-Tenant');

export const bearer = (token: string) => ['Authorization', `Bearer ${token}`];

/** A client that keeps its connection. Header lines are flat lists of names and values. */
export class Caller {
  private readonly client;

  constructor(url: string, tls: ClientOptions, protocol: Protocol = 'http/1.1') {
    this.client = createClient(url, protocol, tls);
  }

  /** Asks the API server whom it takes the caller for. `isReused` is for HTTP/1.1. */
  async whoAmI(lines: string[] = []) {
    const { head, outgoing } = this.client.start(WHOAMI_PATH, {
      method: 'POST',
      headers: headerRecord([...lines, 'content-type', 'application/json']),
      // With a string for a body, Node would write the headers as UTF-8 too.
      body: Buffer.from(WHOAMI_BODY),
    });
    const response = await head;
    const text = (await response.bytes()).toString();
    const body = text.startsWith('{') ? JSON.parse(text) : { message: text };
    const [tenant, isReused] = [tenantOf(response), outgoing.reusedSocket];
    return { status: response.status, user: body.status?.userInfo, body, tenant, isReused };
  }

  /** Opens a watch, and gives a check that events still arrive on it. */
  async watchConfigMaps(sandbox: Sandbox) {
    const path = '/api/v1/namespaces/default/configmaps';
    const response = await this.client.open(`${path}?watch=1`);
    assert.equal(response.status, 200);
    const seen = new Set();
    createInterface(response.body)
      .on('line', (line) => seen.add(JSON.parse(line).object.metadata.name))
      .on('error', () => undefined);
    return async function assertAlive() {
      const made = await sandbox.request('POST', path, { metadata: { generateName: 'alive-' } });
      const { name } = JSON.parse(made.text).metadata;
      await waitUntil('the event on the open watch', () => seen.has(name), 20_000);
    };
  }

  close() {
    this.client.close();
  }
}

/** The same question on a connection of its own. */
export async function whoAmI(url: string, tls, lines: string[] = [], protocol?: Protocol) {
  const caller = new Caller(url, tls, protocol);
  try {
    return await caller.whoAmI(lines);
  } finally {
    caller.close();
  }
}

/** One request for each token, all at once on one HTTP/2 connection. */
export async function burst(url: string, ca: string, tokens: string[]) {
  const client = createClient(url, 'h2', { ca });
  async function ask(token: string) {
    const response = await client.send('/version', { headers: headerRecord(bearer(token)) });
    return { status: response.status, tenant: tenantOf(response) };
  }
  try {
    return await Promise.all(tokens.map(ask));
  } finally {
    client.close();
  }
}

/** Makes the service account if need be, and gives a token that nobody has seen. */
export async function serviceAccountToken(sandbox: Sandbox, namespace: string, name: string) {
  const path = `/api/v1/namespaces/${namespace}/serviceaccounts`;
  await sandbox.request('POST', path, { metadata: { name } });
  const response = await sandbox.request('POST', `${path}/${name}/token`, { spec: {} });
  assert.equal(response.status, 201, response.text);
  return JSON.parse(response.text).status.token;
}
