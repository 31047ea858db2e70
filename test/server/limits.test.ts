import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, constants } from 'node:http2';
import { connect as connectTcp } from 'node:net';
import { PassThrough, Readable } from 'node:stream';
import { describe, it } from 'node:test';
import { LIMITS } from '../../src/http/limits.ts';
import { PROTOCOLS } from '../support/clients/client.ts';
import { echo, POD, PODS, startScriptedProxy, until, WATCH } from '../support/scripted-proxy.ts';

const KIB = 1024;
const quiet = (_request, response) => response.flushHeaders();
const get = (path) => `GET ${path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer a\r\n\r\n`;

/** Starts a write whose body never comes unless the test sends it. */
function startUpload(client, length) {
  const body = new PassThrough();
  body.write('x');
  const headers = { 'content-length': String(length) };
  const started = client.start(POD, { method: 'PUT', headers, body });
  return { ...started, finish: () => body.end(Buffer.alloc(length - 1)) };
}

for (const protocol of PROTOCOLS) {
  describe(`over ${protocol}`, () => {
    it('a body declared too large gets 413 before it is sent', async (t) => {
      const rig = await startScriptedProxy(t, echo);
      const received = await startUpload(rig.client(protocol), LIMITS.bodyBytes + 1).head;
      assert.equal(JSON.parse(String(await received.bytes())).reason, 'RequestEntityTooLarge');
      assert.equal(received.header('x-evenkeel-tenant'), 'a');
      assert.deepEqual(await rig.rejections(), { 'body-too-large': 1 });
    });

    it('a body of no declared length gets 413 when it passes the limit', async (t) => {
      const rig = await startScriptedProxy(t, echo);
      const body = Readable.from([Buffer.alloc(LIMITS.bodyBytes), Buffer.alloc(100 * KIB)]);
      assert.equal((await rig.client(protocol).send(POD, { method: 'PUT', body })).status, 413);
      assert.deepEqual(rig.seen, []);
    });

    it('a slow body takes no seat, and gets 408 in the end', async (t) => {
      const rig = await startScriptedProxy(t, echo, { limits: { sendMs: 1000 } });
      assert.equal((await startUpload(rig.client(protocol), 10).head).status, 408);
      assert.deepEqual(rig.permits, []);
    });

    it('half a body is never sent', async (t) => {
      const rig = await startScriptedProxy(t, echo);
      const body = new PassThrough();
      body.write('half');
      const { leave } = rig.client(protocol).start(POD, { method: 'PUT', body });
      await until('the request', () => rig.connections.openExchanges === 1);
      leave();
      await until('the proxy to notice', () => rig.connections.openExchanges === 0);
      assert.deepEqual(rig.permits, []);
    });

    it("slow uploads make only their own tenant's wait, and then get 429", async (t) => {
      const limits = { uploadBudgetBytes: 300 * KIB, waitingUploadBudgetBytes: 100 * KIB };
      const rig = await startScriptedProxy(t, echo, { limits });
      const client = rig.client(protocol);
      const holder = startUpload(client, 140 * KIB);
      await until('the first upload', () => rig.connections.openExchanges === 1);
      const write = { method: 'PUT', body: Buffer.alloc(140 * KIB) };
      const waiter = client.send(POD, write);
      await until('the second upload', () => rig.connections.openExchanges === 2);

      const refused = await client.send(POD, write);
      assert.equal(refused.status, 429);
      assert.match(refused.json().message, /Tenant "a"/);
      assert.match(refused.header('retry-after'), /^\d$/);
      assert.equal((await rig.client(protocol, 'b').send(POD, write)).status, 200);
      assert.equal(rig.seen.length, 1);

      holder.leave();
      assert.equal((await waiter).bytes.length, 140 * KIB);
    });

    it('large and many headers pass, up to the limit', async (t) => {
      const rig = await startScriptedProxy(t, echo);
      const send = (values) => rig.client(protocol).send(POD, { headers: { g: values } });
      for (const values of [Array(3).fill('x'.repeat(42 * KIB)), Array(4000).fill('group')]) {
        assert.equal((await send(values)).status, 200);
        assert.deepEqual(rig.seen.at(-1).headers.g, values);
      }
      for (const values of [Array(3).fill('x'.repeat(43 * KIB)), Array(4100).fill('group')]) {
        const received = await send(values);
        assert.equal(received.status, 431);
        assert.match(received.json().message, /128 KiB or 4096 lines/);
      }
    });

    it('a target that cannot be read gets 400 and names its tenant', async (t) => {
      const rig = await startScriptedProxy(t, echo);
      const received = await rig.client(protocol).send('/api/%zz');
      assert.deepEqual([received.json().code, received.header('x-evenkeel-tenant')], [400, 'a']);
    });

    it('an idle connection is closed', async (t) => {
      const rig = await startScriptedProxy(t, echo, { limits: { idleConnectionMs: 1000 } });
      await rig.client(protocol).send(POD);
      await until('the connection to close', () => rig.connections.size === 0);
    });

    it('a shutdown finishes short and queued requests, and ends watches between events', async (t) => {
      const script = ({ url }, response) => url === WATCH && response.write('{"half":');
      const rig = await startScriptedProxy(t, script, { seats: 1 });
      const client = rig.client(protocol);
      const watch = (await client.open(WATCH)).bytes();
      const lists = Promise.all([client.send(PODS), client.send(PODS)]);
      await until('both lists', () => rig.permits.length === 3);

      const drained = rig.drain();
      rig.seen[0].response.write('1}\n');
      assert.equal(String(await watch), '{"half":1}\n');
      for (const i of [1, 2]) (await until('a list', () => rig.seen[i])).response.end('list');
      assert.deepEqual(
        (await lists).map(({ text }) => text),
        ['list', 'list'],
      );
      assert.equal(await drained, 0);
    });

    it('a shutdown cuts what is still open at its deadline', async (t) => {
      const rig = await startScriptedProxy(t, quiet);
      const received = await rig.client(protocol).open(`${POD}/proxy`);
      assert.equal(await rig.drain(100), 1);
      await assert.rejects(received.bytes());
    });
  });
}

describe('HTTP/1.1', () => {
  for (const [what, text, code] of [
    ['headers that never end', 'GET / HTTP/1.1\r\nHost: x\r\n', 408],
    ['what is not HTTP', 'hello\r\n\r\n', 400],
    [
      'two lengths',
      'PUT / HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n',
      400,
    ],
    ['bare line feeds', 'GET / HTTP/1.1\nHost: x\n\n', 400],
    ['a request with no Host', 'GET / HTTP/1.1\r\n\r\n', 400],
    ['an unknown expectation', 'GET / HTTP/1.1\r\nHost: x\r\nExpect: more\r\n\r\n', 417],
    ['CONNECT', 'CONNECT 127.0.0.1:1 HTTP/1.1\r\nHost: x\r\n\r\n', 400],
    [
      'CONNECT to a path',
      'CONNECT /version HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n',
      400,
    ],
    ['a head of ten times the limit', get(`/${'x'.repeat(10 * LIMITS.headBytes)}`), 431],
  ]) {
    it(`refuses ${what} with a Status`, async (t) => {
      const rig = await startScriptedProxy(t, echo, {
        limits: code === 408 ? { sendMs: 300 } : {},
      });
      const near = rig.raw(text);
      await until('the rejection', () => near.received.endsWith('}'));
      assert.equal(JSON.parse(near.received.split('\r\n\r\n')[1]).code, code);
      assert.deepEqual(rig.seen, []);
    });
  }

  it('serves pipelined requests in turn, and drops a connection with too many', async (t) => {
    const rig = await startScriptedProxy(t, ({ url }, response) => response.end(`<${url}>`));
    const near = rig.raw(get('/1') + get('/2') + get('/3'));
    await until('three responses', () => /<\/1>.*<\/2>.*<\/3>/s.test(near.received));
    near.socket.write(get('/more').repeat(10 * LIMITS.pipelinedRequests));
    await until('the connection to close', () => near.socket.destroyed);
    assert.ok(rig.seen.length <= 4);
  });

  it('drops a connection that keeps large heads waiting behind a watch', async (t) => {
    const rig = await startScriptedProxy(t, quiet);
    const near = rig.raw(get(WATCH) + get(`/${'x'.repeat(LIMITS.pipelinedBytes)}`));
    await until('the connection to close', () => near.socket.destroyed);
    assert.ok(rig.seen.length <= 1);
  });

  it('counts the body of a watch against its tenant for as long as the watch lasts', async (t) => {
    const rig = await startScriptedProxy(t, quiet, {
      limits: { uploadBudgetBytes: 150 * KIB, waitingUploadBudgetBytes: 0 },
    });
    const watch = () => rig.client('http/1.1').open(WATCH, { body: Buffer.alloc(100 * KIB) });
    assert.deepEqual([(await watch()).status, (await watch()).status], [200, 429]);
  });
});

describe('HTTP/2', () => {
  it('states its limit on streams, and drops a connection that resets too many', async (t) => {
    const rig = await startScriptedProxy(t, echo);
    const session = connect(rig.url, { ca: rig.ca }).on('error', () => {});
    const [settings] = await once(session, 'remoteSettings');
    assert.equal(settings.maxConcurrentStreams, LIMITS.streamsPerConnection);

    let resets = 0;
    while (!session.closed && !session.destroyed && resets < 10_000) {
      const streams = Array.from({ length: 100 }, () =>
        session.request({ ':method': 'PUT', ':path': POD }),
      );
      for (const stream of streams) stream.on('error', () => {});
      await new Promise((resolve) => session.ping(() => setImmediate(resolve)));
      for (const stream of streams) stream.close(constants.NGHTTP2_CANCEL);
      resets += streams.length;
    }
    session.destroy();
    assert.ok(resets >= 800 && resets < 10_000, `${resets} resets`);
    assert.equal((await rig.client('h2', 'b').send(POD)).status, 200);
  });
});

describe('connections', () => {
  it('that keep sending a refused body are closed', async (t) => {
    const rig = await startScriptedProxy(t, echo, { limits: { lingerMs: 50 } });
    const raw = rig.raw(`PUT ${POD} HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000000\r\n\r\n`);
    const sender = setInterval(() => raw.socket.write('x'), 10);
    t.after(() => clearInterval(sender));
    await until('the connection to close', () => raw.socket.destroyed);
    assert.match(raw.received, /^HTTP\/1.1 413/);
  });

  const openTcp = ({ url }) =>
    connectTcp(Number(new URL(url).port), '127.0.0.1')
      .on('error', () => {})
      .resume();

  it('that never finish their handshake are closed', async (t) => {
    const rig = await startScriptedProxy(t, echo, { limits: { handshakeMs: 100 } });
    await once(openTcp(rig), 'close');
  });

  it('that hold large unfinished heads are closed, but for the newest few', async (t) => {
    const rig = await startScriptedProxy(t, echo, { limits: { unfinishedHeads: 2 } });
    await rig.client('http/1.1').send(POD, { method: 'PUT', body: Buffer.alloc(100 * KIB) });
    const head = `GET / HTTP/1.1\r\nX: ${'x'.repeat(100 * KIB)}`;
    const holders = Array.from({ length: 20 }, () => rig.raw(head).socket);
    await until('the excess to close', () => holders.filter((tls) => !tls.destroyed).length === 2);
    assert.equal(rig.connections.size, 3);
  });

  it('that were never used make room for new ones', async (t) => {
    const rig = await startScriptedProxy(t, quiet, { limits: { connections: 3 } });
    await rig.client('h2').open(WATCH);
    const silent = Array.from({ length: 30 }, () => openTcp(rig));
    await until('the excess to close', () => silent.filter((tcp) => !tcp.destroyed).length === 2);
    assert.equal((await rig.client('h2', 'b').open(WATCH)).status, 200);
    assert.deepEqual([rig.connections.size, rig.permits[0].outcome], [3, undefined]);
  });

  it('in use are kept, unless their address holds more than a newcomer', async (t) => {
    const rig = await startScriptedProxy(t, quiet, { limits: { connections: 3 } });
    for (let i = 0; i < 3; i++) await rig.client('http/1.1').open(WATCH);
    await assert.rejects(rig.client('http/1.1').open(WATCH));
    assert.equal((await rig.client('http/1.1', 'b', '127.0.0.2').open(WATCH)).status, 200);
    assert.equal(rig.seen.at(-1).headers['x-forwarded-for'], '127.0.0.2');
    assert.equal(rig.connections.size, 3);
  });
});
