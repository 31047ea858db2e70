// Faults that the real server cannot be made to produce on cue.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { constants, createSecureServer } from 'node:http2';
import { after, describe, test } from 'node:test';
import { constants as zlib, gzipSync } from 'node:zlib';
import { LoadRunner } from '../../bench/load/load-runner.ts';
import { makeServingFiles } from '../../bench/sandbox/serving-files.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { Workspace } from '../../bench/sandbox/workspace.ts';

const workspace = new Workspace();
after(() => workspace.close());
const { authority, serving } = await makeServingFiles(workspace);

async function startLoad(t, protocol, load, handle) {
  const arrivalsMs = [];
  const sockets = [];
  const server = createSecureServer({ ...serving, allowHTTP1: true }, (_request, response) => {
    handle(response, arrivalsMs.push(performance.now()), sockets);
  });
  server.on('secureConnection', (socket) => sockets.push(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close());
  const origin = `https://127.0.0.1:${server.address().port}`;
  const runner = new LoadRunner(
    { protocol, warmUpMs: 0, durationMs: 600_000, objects: { count: 3, bytes: 1000 } },
    {
      load: { pace: { loop: 'closed', inFlight: 1 }, mix: [{ kind: 'get', weight: 1 }], ...load },
      route: { origin, pathPrefix: '', tls: { ca: authority.cert } },
      tokens: [['token']],
    },
  );
  runner.start();
  t.after(() => runner.stop());
  async function stopAfter(requests) {
    await waitUntil(`${requests} requests`, () => arrivalsMs.length >= requests);
    return runner.stop();
  }
  return { arrivalsMs, stopAfter };
}

for (const protocol of ['http1', 'http2']) {
  describe(protocol, { concurrency: true }, () => {
    test('a 429 is counted, retried after its delay, and timed from the first try', async (t) => {
      const { stopAfter } = await startLoad(t, protocol, {}, (response, count) => {
        if (count === 1) response.writeHead(429, { 'retry-after': '1' }).end();
        if (count === 2) response.end('{}');
      });
      const { refused, completed, failed, latencyMs } = await stopAfter(3);
      assert.deepEqual({ refused, completed, failed }, { refused: 1, completed: 1, failed: 0 });
      assert.ok(latencyMs.max >= 990);
    });

    test('a client whose request fails pauses before the next', async (t) => {
      const { stopAfter, arrivalsMs } = await startLoad(t, protocol, {}, (response, count) => {
        if (count === 1) response.writeHead(403).end();
      });
      const { failed, firstFailure } = await stopAfter(2);
      assert.deepEqual([failed, firstFailure], [1, 'status 403']);
      assert.ok(arrivalsMs[1] - arrivalsMs[0] >= 990);
    });

    test('a reply that is cut off is a failure', async (t) => {
      const { stopAfter } = await startLoad(t, protocol, {}, (response, count) => {
        if (count === 1) response.write('{', () => response.destroy(new Error('cut')));
      });
      const { failed, completed, cutOff, failedTries } = await stopAfter(2);
      assert.deepEqual([failed, completed, cutOff + failedTries], [1, 0, 1]);
    });

    test('a read is retried when its connection is lost, and a write is not', async (t) => {
      const outcomeOf = async (kind) => {
        const load = { mix: [{ kind, weight: 1 }] };
        const { stopAfter } = await startLoad(t, protocol, load, (_response, count, sockets) => {
          if (count === 1) for (const socket of sockets) socket.destroy();
        });
        const { failed, failedTries } = await stopAfter(2);
        return { failed, failedTries };
      };
      assert.deepEqual(await Promise.all(['get', 'write'].map(outcomeOf)), [
        { failed: 0, failedTries: 1 },
        { failed: 1, failedTries: 1 },
      ]);
    });

    test('an open loop goes on sending to a server that never answers', async (t) => {
      const load = { pace: { loop: 'open', perSecond: 10 } };
      const { stopAfter } = await startLoad(t, protocol, load, () => {});
      const { unfinished, latencyMs } = await stopAfter(4);
      assert.ok(unfinished >= 4);
      assert.ok(latencyMs.max >= 290);
    });

    test('a watcher reconnects once it has had the whole collection, and no sooner', async (t) => {
      const load = { mix: [{ kind: 'watch-replay', weight: 1 }] };
      const { stopAfter } = await startLoad(t, protocol, load, (response, count) => {
        response.write('{}\n'.repeat(count === 1 ? 3 : 2));
      });
      const { completed, unfinished } = await stopAfter(2);
      assert.deepEqual([completed, unfinished], [1, 1]);
    });

    test('the events of a compressed watch are counted as those of a plain one', async (t) => {
      const load = { mix: [{ kind: 'watch-replay', weight: 1 }] };
      const { stopAfter } = await startLoad(t, protocol, load, (response, count) => {
        const events = '{}\n'.repeat(count === 1 ? 3 : 2);
        response.writeHead(200, { 'content-encoding': 'gzip' });
        response.write(gzipSync(events, { finishFlush: zlib.Z_SYNC_FLUSH }));
      });
      const { completed, unfinished } = await stopAfter(2);
      assert.deepEqual([completed, unfinished], [1, 1]);
    });
  });
}

test('a slow reader over HTTP/2 has no room for a whole reply, so its sender waits', async (t) => {
  let windowBytes;
  const load = { readBytesPerSecond: 1000 };
  const { stopAfter } = await startLoad(t, 'http2', load, ({ stream }) => {
    windowBytes = stream.session.remoteSettings.initialWindowSize;
  });
  await stopAfter(1);
  assert.equal(windowBytes, 65_535);
});

test('a write that HTTP/2 says was not processed is sent again, and is no failure', async (t) => {
  const load = { mix: [{ kind: 'write', weight: 1 }] };
  const { stopAfter } = await startLoad(t, 'http2', load, ({ stream }, count) => {
    if (count === 1) stream.close(constants.NGHTTP2_REFUSED_STREAM);
  });
  const { failed, failedTries } = await stopAfter(2);
  assert.deepEqual([failed, failedTries], [0, 0]);
});
