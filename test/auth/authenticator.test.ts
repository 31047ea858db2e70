import assert from 'node:assert/strict';
import { it } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Authenticator, LOOKUP_PATIENCE_MS } from '../../src/auth/authenticator.ts';
import { ClientState } from '../../src/auth/client-state.ts';
import { ImpersonationAuthorizer } from '../../src/auth/impersonation/authorizer.ts';
import { PAUSE_MS } from '../../src/auth/pending-requests.ts';
import { ReviewQueue } from '../../src/auth/review/review-queue.ts';
import { Reviewer } from '../../src/auth/review/reviewer.ts';
import {
  REFRESH_AFTER_MS,
  REFRESH_RETRY_MS,
  REMEMBER_REFUSED_MS,
} from '../../src/auth/token/token-cache.ts';
import { recordingLog } from '../support/scratch.ts';

const reviewed = (status) => ({ status: 201, text: JSON.stringify({ status }) });
const holder = (username) => reviewed({ userInfo: { username } });
const REJECTED = { status: 401, text: '' };
const newClient = () => new ClientState({ getPeerCertificate: () => ({}) }, '127.0.0.1');

/** An identifier on a clock that the test moves, before a server that gives `world.response`. */
function scripted(t, response) {
  const world = { nowMs: 1, response, reviewCount: 0, ...recordingLog() };
  t.mock.method(performance, 'now', () => world.nowMs);
  const api = {
    request: async () => (world.reviewCount++, await nextTurn(), await nextTurn(), world.response),
  };
  const clientAuthorities = { current: [] };
  const authenticator = new Authenticator({
    api,
    credential: {},
    clientAuthorities,
    log: world.log,
    breakGlass: { is: (token) => token === 'break-glass' },
  });
  const usualClient = newClient();
  /** What is known in the end, and whether it was before any review or timer could answer. */
  async function ask(client = usualClient, heldBytes = 0, token = 's3cret') {
    let result;
    const rawHeaders = ['Authorization', `Bearer ${token}`];
    const keep = (given) => (result = given);
    const atOnce = nextTurn().then(() => result !== undefined);
    authenticator.authenticate({ client, rawHeaders, heldBytes }).then(keep, keep);
    const isAtOnce = await atOnce;
    await nextTurn();
    await nextTurn();
    return [
      result?.code ?? (result?.isDenied ? 'denied' : result?.caller?.username),
      isAtOnce ? 'at once' : 'later',
    ];
  }
  return Object.assign(world, { ask, api, authenticator });
}

it('answers from the cache at once, on any connection', async (t) => {
  const world = scripted(t, holder('alice'));
  assert.deepEqual(await world.ask(), ['alice', 'later']);
  assert.deepEqual(await world.ask(), ['alice', 'at once']);
  assert.deepEqual(await world.ask(newClient()), ['alice', 'at once']);
  assert.equal(world.reviewCount, 1);
});

it('refreshes in the background, and keeps the last identity when that fails', async (t) => {
  const world = scripted(t, holder('alice'));
  await world.ask();
  world.response = { status: 500, text: '' };
  world.nowMs += REFRESH_AFTER_MS;
  assert.deepEqual(await world.ask(), ['alice', 'at once']);
  assert.deepEqual(await world.ask(), ['alice', 'at once']);
  assert.equal(world.reviewCount, 2);

  world.response = holder('renamed');
  world.nowMs += REFRESH_RETRY_MS;
  assert.deepEqual(await world.ask(), ['alice', 'at once']);
  assert.deepEqual(await world.ask(), ['renamed', 'at once']);

  world.response = REJECTED;
  world.nowMs += REFRESH_AFTER_MS;
  await world.ask();
  assert.deepEqual(await world.ask(), ['denied', 'at once']);
});

it('forgets a rejection within two seconds', async (t) => {
  const world = scripted(t, REJECTED);
  assert.deepEqual(await world.ask(), ['denied', 'later']);
  world.response = holder('alice');
  assert.deepEqual(await world.ask(newClient()), ['denied', 'at once']);
  world.nowMs += 2000;
  assert.deepEqual(await world.ask(), ['alice', 'later']);
});

it('slows a connection that is refused again and again', async (t) => {
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const world = scripted(t, REJECTED);
  const client = newClient();
  const ask = (from = client) => world.ask(from, 0, 'break-glass');
  world.nowMs = 5000;
  assert.deepEqual(await ask(), [401, 'at once']);
  assert.deepEqual(await ask(newClient()), [401, 'at once']);
  assert.deepEqual(await ask(), [undefined, 'later']);

  const held = ask();
  await nextTurn();
  t.mock.timers.tick(PAUSE_MS);
  assert.deepEqual(await held, [401, 'later']);
  assert.equal(world.reviewCount, 0);
});

it('waits for a lookup for a moment only, and hands over its result with any impersonation', async (t) => {
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const { api, authenticator } = scripted(t);
  let answer;
  api.request = () => new Promise((resolve) => (answer = resolve));
  const rawHeaders = ['Authorization', 'Bearer s3cret', 'Impersonate-User', 'bob'];
  const asked = authenticator.authenticate({ client: newClient(), rawHeaders, heldBytes: 0 });
  t.mock.timers.tick(LOOKUP_PATIENCE_MS);
  const { caller, lookup } = await asked;
  assert.equal(caller, undefined);
  answer(holder('alice'));
  const known = await lookup;
  assert.deepEqual([known.caller.username, known.impersonated.username], ['alice', 'bob']);
});

it('lets a caller through as unknown when its first review fails, and logs no token', async (t) => {
  const world = scripted(t, { status: 201, text: '{"spec":{"token":s3cret' });
  assert.deepEqual(await world.ask(), [undefined, 'later']);
  assert.deepEqual(await world.ask(), [undefined, 'at once']);
  world.nowMs += REMEMBER_REFUSED_MS;
  await world.ask();
  assert.equal(world.lines.length, 1);
  assert.doesNotMatch(world.lines[0], /s3cret/);
  world.response = holder('alice');
  world.nowMs += REMEMBER_REFUSED_MS;
  assert.deepEqual(await world.ask(), ['alice', 'later']);
});

it('bounds the memory of the requests that wait for a review, and has room for a newcomer', async (t) => {
  const world = scripted(t, holder('alice'));
  const flood = Array.from({ length: 40 }, newClient).flatMap((client) =>
    Array.from({ length: 40 }, () => world.ask(client, 2 ** 20)),
  );
  assert.deepEqual(await world.ask(newClient(), 20_000), ['alice', 'later']);
  const waited = (await Promise.all(flood)).filter(([answer]) => answer === 'alice');
  assert.ok(waited.length > 48 && waited.length <= 64, `${waited.length} MiB`);
});

it('refuses to impersonate when it cannot check, or past 512 values', async () => {
  const api = { request: () => Promise.reject(new Error('connect ECONNREFUSED')) };
  const check = new ImpersonationAuthorizer(
    new Reviewer(api, recordingLog().log),
    new ReviewQueue(),
  );
  const bob = { username: 'bob', uid: '', groups: [], extra: {} };
  await assert.rejects(check.authorize(bob, bob, newClient()), { code: 503 });
  const crowd = { ...bob, groups: Array(512).fill('g') };
  await assert.rejects(check.authorize(bob, crowd, newClient()), { code: 431 });
});

it('lets no known WebSocket token hide behind a made-up one whose lookup fails', async (t) => {
  const world = scripted(t, holder('alice'));
  await world.ask();
  world.response = { status: 500, text: '' };
  const offer = `base64url.bearer.authorization.k8s.io.${btoa('s3cret')}, other`;
  const rawHeaders = [
    'Authorization',
    'Bearer made-up',
    'Connection',
    'Upgrade',
    'Upgrade',
    'websocket',
    'Sec-WebSocket-Protocol',
    offer,
  ];
  for (const heldBytes of [0, 2 ** 30]) {
    const { caller } = await world.authenticator.authenticate({
      client: newClient(),
      rawHeaders,
      heldBytes,
    });
    assert.equal(caller.username, 'alice');
  }
});
