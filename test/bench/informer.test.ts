// What client-go's reflector does after each way for a watch to end, which a real server cannot be told to produce.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createSecureServer } from 'node:http2';
import { after, describe, test } from 'node:test';
import { Informer } from '../../bench/load/informer.ts';
import { openTransport } from '../../bench/load/transport.ts';
import { makeServingFiles } from '../../bench/sandbox/serving-files.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { Workspace } from '../../bench/sandbox/workspace.ts';

const workspace = new Workspace();
after(() => workspace.close());
const { authority, serving } = await makeServingFiles(workspace);

const BOOKMARK = '{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"8"}}}\n';
const errorEvent = (code) => `{"type":"ERROR","object":{"code":${code}}}\n`;

/** Ends an informer's first watch, and gives what it asks for next. */
async function nextRequest(t, endWatch) {
  const requests = [];
  const sockets = [];
  let relists = 0;
  const server = createSecureServer(serving, ({ url }, response) => {
    const query = new URL(url, 'https://server').searchParams;
    requests.push(query.has('watch') ? `watch from ${query.get('resourceVersion')}` : 'list');
    if (requests.length === 1) response.end('{"metadata":{"resourceVersion":"7"},"items":[]}');
    if (requests.length === 2) endWatch(response, sockets[0]);
  });
  server.on('secureConnection', (socket) => sockets.push(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const origin = `https://127.0.0.1:${server.address().port}`;
  const transport = openTransport({ origin, pathPrefix: '', tls: { ca: authority.cert } }, 'http2');
  const list = { method: 'GET', path: '/things?resourceVersion=0' };
  const owner = { transport, list, onSetback() {}, onWatchEnded() {}, onRelist: () => relists++ };
  const informer = new Informer(owner, {});
  t.after(() => (informer.stop(), transport.close(), server.close()));
  informer.list();
  const next = await waitUntil('a third request', () => requests[2]);
  assert.deepEqual([requests[1], relists], ['watch from 7', next === 'list' ? 1 : 0]);
  return next;
}

/** Runs `then` once the client has had a bookmark. */
const afterBookmark = (then) => (response, socket) =>
  response.write(BOOKMARK, () => response.stream.session.ping(() => then(response, socket)));

const CASES = {
  'a clean end': [(response) => response.end(BOOKMARK), 'watch from 8'],
  'a clean end with no event, after a second': [
    (response) => setTimeout(() => response.end(), 1100),
    'watch from 7',
  ],
  'a lost connection': [afterBookmark((_, socket) => socket.destroy()), 'watch from 8'],
  'a 429': [(response) => response.writeHead(429).end(), 'watch from 7'],
  'a 429 as an event': [(response) => response.write(errorEvent(429)), 'watch from 7'],
  'a 503 with Retry-After': [
    (response) => response.writeHead(503, { 'retry-after': '1' }).end(),
    'watch from 7',
  ],
  'a 503 without it': [(response) => response.writeHead(503).end(), 'list'],
  'an expired version': [(response) => response.end(errorEvent(410)), 'list'],
  'a reset stream': [afterBookmark((response) => response.destroy(new Error('reset'))), 'list'],
};

describe('an informer', { concurrency: true }, () => {
  for (const [ending, [endWatch, expected]] of Object.entries(CASES)) {
    test(`after ${ending}: ${expected}`, async (t) => {
      assert.equal(await nextRequest(t, endWatch), expected);
    });
  }
});

test('an informer lists again after a watch that ended empty within a second', async (t) => {
  t.mock.method(performance, 'now', () => 0);
  assert.equal(await nextRequest(t, (response) => response.end()), 'list');
});
