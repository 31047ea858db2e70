import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { describe, it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { PROTOCOLS } from '../support/clients/client.ts';
import {
  echo,
  POD,
  PODS,
  pour,
  startScriptedProxy,
  until,
  WATCH,
} from '../support/scripted-proxy.ts';

const MIB = 2 ** 20;
const silent = () => {};
const quiet = (_request, response) => response.flushHeaders();
const hangUp = (request) => {
  const connection = request.stream?.session ?? request.socket;
  setImmediate(() => connection.destroy());
};

for (const protocol of PROTOCOLS) {
  describe(`over ${protocol}, the relay`, () => {
    it('forwards the target byte for byte', async (t) => {
      const rig = await startScriptedProxy(t, echo);
      const targets = [
        '//api/../v1/%2e%2F/./x\\y?a=%zz;b&&c=+#d',
        '/caf%C3%a9?',
        `${WATCH}&x=%ff"{}`,
      ];
      for (const target of targets) await rig.client(protocol).send(target);
      assert.deepEqual(
        rig.seen.map(({ url }) => url),
        targets,
      );
    });

    for (const path of [POD, WATCH]) {
      it(`keeps the number, order and bytes of header lines of ${path}`, async (t) => {
        const values = ['299 - "b, c"', '299 - "a"', 'caf\xc3\xa9'];
        const rig = await startScriptedProxy(t, (_request, response) => {
          response
            .writeHead(200, { warning: values, 'x-evenkeel-tenant': 'forged' })
            .end(Buffer.from('.'));
        });
        const received = await rig
          .client(protocol)
          .send(path, { headers: { 'impersonate-group': values } });
        assert.deepEqual(rig.seen[0].headers['impersonate-group'], values);
        assert.deepEqual(received.lines('warning'), values);
        assert.deepEqual(received.lines('x-evenkeel-tenant'), ['a']);
      });
    }

    it('never passes X-Remote-*, and adds the source address', async (t) => {
      const rig = await startScriptedProxy(t, echo);
      const headers = {
        'X-Remote-User': 'root',
        'x-remote-extra-a': 'b',
        'x-forwarded-for': '192.0.2.1',
        'x-real-ip': '192.0.2.2',
      };
      await rig.client(protocol).send(POD, { headers });
      assert.deepEqual(
        Object.keys(rig.seen[0].headers).filter((name) => /remote/.test(name)),
        [],
      );
      assert.equal(rig.seen[0].headers['x-forwarded-for'], '192.0.2.1, 127.0.0.1');
      assert.equal(rig.seen[0].headers['x-real-ip'], undefined);
    });

    it('carries bodies unchanged, with or without a length', async (t) => {
      const rig = await startScriptedProxy(t, echo);
      const bytes = randomBytes(3 * MIB);
      for (const body of [bytes, Readable.from([bytes.subarray(0, 7), bytes.subarray(7)])]) {
        const received = await rig.client(protocol).send(POD, { method: 'PUT', body });
        assert.ok(received.bytes.equals(bytes));
      }
      for (const { attributes, carriedBytes } of rig.permits) {
        assert.deepEqual([attributes.bodyBytes, carriedBytes], [bytes.length, bytes.length]);
      }
    });

    it('streams a body of any size to a pod, both ways at once', async (t) => {
      const rig = await startScriptedProxy(t, echo, { limits: { bodyBytes: 10 } });
      const body = new PassThrough();
      body.write('first');
      const received = await rig.client(protocol).open(`${POD}/proxy/x`, { method: 'POST', body });
      body.end(Buffer.alloc(MIB));
      assert.equal((await received.bytes()).length, MIB + 5);
    });

    it('says 100 Continue to a client that waits for it', async (t) => {
      const rig = await startScriptedProxy(t, echo);
      const body = new PassThrough();
      const ask = { method: 'POST', headers: { expect: '100-continue' }, body };
      const { outgoing, head } = rig.client(protocol).start(PODS, ask);
      await once(outgoing, 'continue');
      body.end('late');
      assert.equal(String(await (await head).bytes()), 'late');
    });

    it('keeps its connection after a HEAD, a 204 and a DELETE with a body', async (t) => {
      const rig = await startScriptedProxy(t, ({ method }, response) => {
        response
          .writeHead(method === 'DELETE' ? 204 : 200, {
            'content-length': method === 'HEAD' ? 9 : 0,
          })
          .end();
      });
      const client = rig.client(protocol);
      assert.equal((await client.send(POD, { method: 'HEAD' })).header('content-length'), '9');
      assert.equal((await client.send(POD, { method: 'DELETE', body: '{}' })).status, 204);
      await client.send(POD);
      assert.ok([...rig.sockets].every((socket) => !socket.destroyed));
    });

    it('passes on an answer that comes before the end of the body', async (t) => {
      const rig = await startScriptedProxy(t, (_request, response) =>
        response.writeHead(403).end('no'),
      );
      const body = new PassThrough();
      body.write('never ended');
      const received = await rig.client(protocol).send(`${POD}/proxy`, { method: 'POST', body });
      assert.deepEqual([received.status, received.text], [403, 'no']);
    });

    for (const path of [WATCH, `${POD}/log?follow=true`]) {
      it(`answers a quiet ${path} at once, lets it idle, and ends it with its client`, async (t) => {
        const limits = {
          serverSilenceMs: 1000,
          idleConnectionMs: 1000,
          readerStallMs: 1000,
          sendMs: 1000,
        };
        const rig = await startScriptedProxy(t, quiet, { limits });
        const { head, leave } = rig.client(protocol).start(path);
        const { body } = await head;
        await sleep(2200);
        rig.seen[0].response.write('event');
        assert.equal(String(await once(body, 'data')), 'event');
        leave();
        await until('the upstream request to end', () => rig.seen[0].isClosed);
        assert.equal(rig.permits[0].outcome, 'aborted');
      });
    }

    it('ends a watch that is cut within an event so that client-go resumes', async (t) => {
      const rig = await startScriptedProxy(t, (_request, response) =>
        response.writeHead(200, { 'content-type': 'application/json' }).write('{"part'),
      );
      const received = await rig.client(protocol).open(WATCH);
      for (const socket of rig.sockets) socket.destroy();
      // It takes a closed connection for an end, but not a reset stream.
      if (protocol === 'h2') assert.equal(String(await received.bytes()), '{"part');
      else await assert.rejects(received.bytes());
      await until('the failure to count', () => rig.permits[0].outcome === 'failed');
      assert.equal(rig.seen.length, 1);
    });

    for (const path of [PODS, `${POD}/log`, `${POD}/log?follow=1`]) {
      it(`shows the client an error when ${path} is cut upstream`, async (t) => {
        const rig = await startScriptedProxy(t, (_request, response) => response.write('part'));
        const received = await rig.client(protocol).open(path);
        for (const socket of rig.sockets) socket.destroy();
        await assert.rejects(received.bytes());
        assert.deepEqual([rig.seen.length, rig.permits[0].outcome], [1, 'failed']);
      });
    }

    for (const path of [PODS, WATCH]) {
      it(`resends ${path} once if its reply had not begun`, async (t) => {
        const rig = await startScriptedProxy(t, (request, response, count) =>
          count === 2 ? response.end('second') : hangUp(request),
        );
        assert.equal((await rig.client(protocol).send(path)).text, 'second');
        const received = await rig.client(protocol).send(path);
        assert.deepEqual([received.status, rig.seen.length], [path === WATCH ? 429 : 503, 4]);
        assert.match(received.header('retry-after'), /^\d$/);
      });
    }

    it('never resends a write or an exec, nor invites the client to', async (t) => {
      const rig = await startScriptedProxy(t, hangUp);
      for (const [method, path] of [
        ['POST', PODS],
        ['DELETE', POD],
        ['GET', `${POD}/exec`],
      ]) {
        const received = await rig.client(protocol).send(path, { method });
        assert.deepEqual([received.status, received.header('retry-after')], [502, undefined]);
        assert.match(received.json().message, /may have taken effect/);
      }
      assert.equal(rig.seen.length, 3);
      assert.equal(await rig.counted('failed'), 3);
    });

    it('invites a retry of anything that never reached the server', async (t) => {
      const rig = await startScriptedProxy(t, echo);
      rig.stopServer();
      for (const [method, path] of [
        ['POST', PODS],
        ['GET', WATCH],
      ]) {
        const received = await rig.client(protocol).send(path, { method });
        assert.equal(
          received.json().reason,
          path === WATCH ? 'TooManyRequests' : 'ServiceUnavailable',
        );
        assert.match(received.header('retry-after'), /^\d$/);
      }
    });

    it('gives up on a frozen server, with a retry only for reads', async (t) => {
      const rig = await startScriptedProxy(t, silent, { limits: { serverSilenceMs: 200 } });
      const client = rig.client(protocol);
      const responses = await Promise.all([
        client.send(POD),
        client.send(WATCH),
        client.send(POD, { method: 'PUT' }),
      ]);
      assert.deepEqual(
        responses.map((received) => [received.status, received.lines('retry-after').length]),
        [
          [504, 1],
          [429, 1],
          [504, 0],
        ],
      );
    });

    it('holds the permit and the connection of an abandoned request until it is answered', async (t) => {
      const rig = await startScriptedProxy(t, silent, { limits: { abandonedMs: 60_000 } });
      const { leave } = rig.client(protocol).start(PODS);
      await until('the request to arrive', () => rig.seen[0]);
      leave();
      await until('the proxy to notice', () => rig.connections.openExchanges === 0);
      assert.equal(rig.permits[0].outcome, undefined);
      rig.seen[0].response.end(Buffer.alloc(MIB));
      assert.equal(await until('the permit', () => rig.permits[0].outcome), 'aborted');
      assert.equal(rig.permits[0].carriedBytes, MIB);
      assert.ok([...rig.sockets].every((socket) => !socket.destroyed));
    });

    it('cuts an abandoned request that stays unanswered', async (t) => {
      const rig = await startScriptedProxy(t, silent);
      const { leave } = rig.client(protocol).start(PODS);
      await until('the request to arrive', () => rig.seen[0]);
      leave();
      await until('the upstream request to end', () => rig.seen[0].isClosed);
    });

    it('never sends a request whose client left the queue', async (t) => {
      const rig = await startScriptedProxy(t, silent, { seats: 1 });
      const client = rig.client(protocol);
      const first = client.send(PODS);
      await until('the first to arrive', () => rig.seen[0]);
      const { leave } = client.start(PODS);
      await until('the second to queue', () => rig.permits[1]);
      leave();
      await until('the second to settle', () => rig.permits[1].outcome);
      rig.seen[0].response.end();
      await first;
      assert.equal(await rig.counted('dispatched'), 1);
    });

    it('settles a response that the server has finished, while its client has yet to read', async (t) => {
      const bytes = randomBytes(16 * MIB);
      const rig = await startScriptedProxy(t, (_request, response) => response.end(bytes));
      const received = await rig.client(protocol).open(PODS);
      assert.equal(await until('the permit', () => rig.permits[0].outcome), 'completed');
      assert.ok((await received.bytes()).equals(bytes));
    });

    for (const path of [PODS, WATCH]) {
      it(`stops ${path} for a slow reader, and for that reader alone`, async (t) => {
        const bytes = randomBytes(2 * MIB);
        const rig = await startScriptedProxy(
          t,
          (_request, response, count) => (count === 1 ? pour(response) : response.end(bytes)),
          { limits: { responseBudgetBytes: MIB } },
        );
        const slow = await rig.client(protocol).open(path);
        await until('the response to block', () => rig.permits[0].isBlocked);
        for (const user of ['a', 'b']) {
          assert.ok((await rig.client(protocol, user).send(path)).bytes.equals(bytes));
        }
        // The kernel's buffers take some megabytes.
        assert.ok(rig.permits[0].carriedBytes < 16 * MIB);
        slow.body.resume();
        await until('the response to go on', () => rig.permits[0].carriedBytes > 16 * MIB);
      });

      it(`cuts ${path} when its reader has stalled`, async (t) => {
        const limits = { responseBudgetBytes: MIB, readerStallMs: 600 };
        const rig = await startScriptedProxy(t, (_request, response) => pour(response), { limits });
        const received = await rig.client(protocol).open(path);
        await until('the upstream request to end', () => rig.seen[0].isClosed);
        await assert.rejects(received.bytes());
      });
    }
  });
}

describe('watches upstream', () => {
  const versionsOf = ({ seen }) => seen.map(({ httpVersion }) => httpVersion);

  it('share a connection by the hundred, apart from short requests and anonymous callers', async (t) => {
    const rig = await startScriptedProxy(t, quiet);
    const client = rig.client('h2');
    for (let i = 0; i < 101; i++) await client.open(WATCH);
    assert.equal(rig.sockets.size, 2);
    await client.open(POD);
    await rig.client('h2', '').open(WATCH);
    assert.deepEqual(versionsOf(rig).slice(100), ['2.0', '1.1', '1.1']);
  });

  it('outlive a GOAWAY, after which new ones take a new connection', async (t) => {
    const rig = await startScriptedProxy(t, quiet);
    const client = rig.client('h2');
    const first = await client.open(WATCH);
    rig.seen[0].response.stream.session.close();
    assert.equal((await client.open(WATCH)).status, 200);
    rig.seen[0].response.end('still here');
    assert.equal(String(await first.bytes()), 'still here');
  });

  it('fall back on HTTP/1.1 for a server that has no HTTP/2', async (t) => {
    const rig = await startScriptedProxy(t, quiet, { http1Only: true });
    for (let i = 0; i < 2; i++) assert.equal((await rig.client('h2').open(WATCH)).status, 200);
    assert.deepEqual([versionsOf(rig), rig.sockets.size], [['1.1', '1.1'], 3]);
  });
});

it('cuts stalled readers early when their tenant has too many', async (t) => {
  const limits = { responseBudgetBytes: MIB, readerStallMs: 15_000 };
  const rig = await startScriptedProxy(t, (_request, response) => pour(response), { limits });
  const client = rig.client('h2');
  await Promise.all(Array.from({ length: 270 }, () => client.open(`${WATCH}&resourceVersion=1`)));
  await until('the excess to be cut', () => rig.connections.openExchanges === 256);
});
