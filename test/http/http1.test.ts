import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import { Duplex } from 'node:stream';
import { it } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { BodyReader } from '../../src/http/http1-body.ts';
import { formatLines, HeadReader, Http1Error } from '../../src/http/http1-head.ts';
import { readRequestHead } from '../../src/server/http1-request.ts';

const POST = 'POST /a HTTP/1.1\r\nHost: x\r\n';
const CHUNKED = `${POST}Transfer-Encoding: chunked\r\n\r\n`;
const STREAM = [
  'GET /first?a=b HTTP/1.1\r\nHost: x\r\nA: \t caf\xe9\xa0 \t\r\na:\r\nB:b: c\r\n\r\n',
  `${POST}Content-Length: 07\r\n\r\n0\r\n\r\n..`,
  `${CHUNKED}A;name=value\r\n0123\r\n6789\r\n01\r\nx\r\n0\r\nTrailer: t\r\n\r\n`,
  'GET /last HTTP/1.1\r\nHost: x\r\n\r\n',
].join('');

/** The whole requests in `text`, which arrives through one buffer that is used again. */
function readAll(text: string, pieceLengths = [text.length]) {
  const requests = [];
  const heads = new HeadReader(1000);
  const landing = Buffer.alloc(text.length);
  let request, body;
  const sink = {
    takeBody: (bytes, from, to) => (request.body += bytes.toString('latin1', from, to)),
  };
  for (let offset = 0, turn = 0; offset < text.length; turn++) {
    const piece = text.slice(offset, (offset += pieceLengths[turn % pieceLengths.length]));
    const bytes = landing.subarray(0, landing.write(piece, 'latin1'));
    for (let at = 0; at < bytes.length;) {
      if (body === undefined) {
        const head = heads.read(bytes, at);
        if (head === undefined) break;
        const { method, target, rawHeaders, framing } = readRequestHead(head.text);
        request = { method, target, rawHeaders, body: '' };
        [body, at] = [new BodyReader(framing), head.end];
      }
      at = body.read(bytes, at, sink);
      if (!body.isDone) break;
      requests.push(request);
      body = undefined;
    }
  }
  return requests;
}

async function readAllWithNode(text: string) {
  const requests = [];
  const server = createServer((incoming) => {
    const { method, url: target, rawHeaders } = incoming;
    const request = { method, target, rawHeaders, body: '' };
    incoming.on('data', (bytes) => (request.body += bytes.toString('latin1')));
    incoming.on('end', () => requests.push(request));
  });
  server.on('clientError', () => {});
  const socket = new Duplex({ read() {}, write: (_bytes, _encoding, done) => done() });
  server.emit('connection', socket);
  socket.push(text, 'latin1');
  await nextTurn();
  return requests;
}

it('reads requests alike in pieces of any size', async () => {
  const expected = await readAllWithNode(STREAM);
  assert.deepEqual(
    expected.map(({ body }) => body),
    ['', '0\r\n\r\n..', '0123\r\n6789x', ''],
  );
  const lengths = fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 1 });
  fc.assert(
    fc.property(lengths, (pieces) => assert.deepEqual(readAll(STREAM, pieces), expected)),
    { seed: 1, numRuns: 300, examples: [[[1]]] },
  );
});

it("never reads a damaged request otherwise than Node's parser does", async () => {
  const edit = fc.record({
    at: fc.nat(STREAM.length),
    removed: fc.nat(2),
    added: fc.constantFrom('', ...'\r\n\t\0 :;,01f-+\x7f\xff', '\r\n', 'Content-Length: 1\r\n'),
  });
  let compared = 0;
  for (const { at, removed, added } of fc.sample(edit, {
    seed: 1,
    numRuns: 1500,
    unbiased: true,
  })) {
    const text = STREAM.slice(0, at) + added + STREAM.slice(at + removed);
    let ours;
    try {
      ours = readAll(text);
    } catch (error) {
      assert.ok(error instanceof Http1Error, error);
      continue;
    }
    // Node stops at more than the API server does, such as a method that it has not heard of.
    const theirs = await readAllWithNode(text);
    assert.deepEqual(ours.slice(0, theirs.length), theirs, JSON.stringify(text));
    compared += theirs.length;
  }
  assert.ok(compared > 1000, `${compared} requests compared`);
});

it('refuses whatever is open to two readings', () => {
  const heads = [
    ...['Content-Length: 1\r\nContent-Length: 1', 'Content-Length: 1, 1', 'Content-Length:'],
    ...['+1', '-1', '0x1', '1e1', '1 1', '9'.repeat(16)].map((text) => `Content-Length: ${text}`),
    ...['gzip, chunked', 'identity', 'chunked\xa0', ''].map((text) => `Transfer-Encoding: ${text}`),
    'Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked',
    'Transfer-Encoding: chunked\r\ncontent-length: 0',
    ...['A : b', ' A: b', 'A: b\r\n c', 'A: b\nC: d', 'A: b\rC: d', 'A: \0', ': b', 'A', '\xe9: b'],
    `A: ${'x'.repeat(1000)}`,
  ].map((lines) => `${POST}${lines}\r\n\r\n`);
  const chunks = [
    ...['1\nx\r\n', '1\r\nx\n', '1\r\nxy\r\n', '1;a\rb\r\n', '0x1\r\n', '-1\r\n', ' 1\r\n', '\r\n'],
    ...[`${'f'.repeat(14)}\r\n`, `1;${'x'.repeat(2000)}`, '0\r\n\n', '0\r\nA: b\n'],
  ].map((text) => CHUNKED + text);
  const firstLines = ['GET /a', 'GET  /a HTTP/1.1', 'GET /a HTTP/2.0', 'GET /\0 HTTP/1.1'];
  const others = [
    ...firstLines.map((line) => `${line}\r\nHost: x\r\n\r\n`),
    CHUNKED.replace('1.1', '1.0'),
  ];
  for (const text of [...heads, ...chunks, ...others]) {
    for (const pieces of [[text.length], [1]]) {
      assert.throws(() => readAll(text, pieces), Http1Error, JSON.stringify(text));
    }
  }
});

it('writes no name or value that could pass for another line', () => {
  assert.equal(formatLines(['A', 'caf\xe9\t1', 'b', '']), 'A: caf\xe9\t1\r\nb: \r\n');
  // U+010A would become a line feed when written as one byte.
  for (const text of ['a\r\nb: c', 'a\n', 'a\r', 'a\0', 'a\u010a']) {
    assert.throws(() => formatLines(['a', text]), Http1Error);
    assert.throws(() => formatLines([text, 'a']), Http1Error);
  }
});
