import assert from 'node:assert/strict';
import { once } from 'node:events';
import { Duplex } from 'node:stream';
import { it } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { LIMITS } from '../../src/http/limits.ts';
import { Http1Connection } from '../../src/server/http1-connection.ts';

it('never completes a malformed body with what its socket had buffered', async () => {
  const socket = new Duplex({ read() {}, write: (_bytes, _encoding, done) => done() });
  const client = { connection: { exchangeOpened() {}, exchangeClosed() {} } };
  let body;
  new Http1Connection(socket, client, LIMITS, (exchange) => (body = exchange.openBody().resume()));
  socket.push('POST /a HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n');
  await nextTurn();

  socket.pause();
  // The size line is "zz0". Read once more by itself, the second piece would be a last chunk.
  for (const piece of ['1\r\na\r\nzz', '0\r\n\r\n', '\r\n']) socket.push(piece);
  await once(socket.resume(), 'close');
  await nextTurn();
  assert.equal(body.readableEnded, false);
});
