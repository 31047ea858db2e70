import assert from 'node:assert/strict';
import { it } from 'node:test';
import { gunzipSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { eventBoundaryFor } from '../../src/proxy/watch/event-boundary.ts';
import { GracefulClose } from '../../src/proxy/watch/graceful-close.ts';
import { POD, startScriptedProxy, WATCH } from '../support/scripted-proxy.ts';

const PROTOBUF = ['Content-Type', 'application/vnd.kubernetes.protobuf;stream=watch'];

function onVirtualClock(t, headers = ['Content-Type', 'application/json']) {
  let nowMs = 0;
  t.mock.method(performance, 'now', () => nowMs);
  const ending = new GracefulClose(eventBoundaryFor(headers, false), true);
  return {
    hear: (text) => ending.finalBytesOf(Buffer.from(text)),
    mayEndAt: (atMs) => ((nowMs = atMs), ending.mayEndNow()),
  };
}

it('finds the ends of protobuf events however they are split, and takes no newline for one', () => {
  const sizes = fc.array(fc.nat(700), { minLength: 1 });
  const property = fc.property(sizes, fc.integer({ min: 1, max: 300 }), (lengths, chunkBytes) => {
    const frames = lengths.map((length) => {
      const frame = Buffer.alloc(4 + length, '\n');
      frame.writeUInt32BE(length);
      return frame;
    });
    let total = 0;
    const ends = frames.map(({ length }) => (total += length));
    const stream = Buffer.concat(frames);
    const boundary = eventBoundaryFor(PROTOBUF, false);
    for (let at = 0; at < total; at += chunkBytes) {
      const end = ends.findLast((each) => each > at && each <= at + chunkBytes);
      assert.equal(boundary.advance(stream.subarray(at, at + chunkBytes)), end && end - at);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});

it('ends no watch so young that client-go would list again', (t) => {
  const { mayEndAt } = onVirtualClock(t);
  assert.deepEqual([0, 1100, 1500].map(mayEndAt), [false, false, true]);
});

it('waits for a quiet moment, and failing that ends with a whole event', (t) => {
  const { hear, mayEndAt } = onVirtualClock(t);
  for (let atMs = 2000; atMs <= 4000; atMs += 100) {
    assert.equal(hear('{}\n'), undefined);
    assert.equal(mayEndAt(atMs), false);
  }
  assert.equal(hear('{"a":'), undefined);
  assert.equal(hear('1}\n{"b":'), 3);
});

it('takes silence for the end of an event only where it cannot see one', (t) => {
  for (const [type, mayEnd] of [
    ['application/cbor-seq', true],
    ['text/plain', true],
    ['application/json', false],
    [PROTOBUF[1], false],
  ]) {
    const { hear, mayEndAt } = onVirtualClock(t, ['content-type', type]);
    hear('half');
    assert.deepEqual([2000, 2100, 2500].map(mayEndAt), [false, false, mayEnd], type);
    t.mock.restoreAll();
  }
});

it('a drain ends a watch and a log on a whole line, though no chunk ever ends on one', async (t) => {
  const rig = await startScriptedProxy(t, (_request, response) => {
    response.writeHead(200, { 'content-type': 'application/json' }).write('{"a":');
    const writer = setInterval(() => response.write('1}\n{"a":'), 5);
    response.on('close', () => clearInterval(writer));
  });
  const paths = [WATCH, `${POD}/log?follow=true`];
  const responses = await Promise.all(paths.map((path) => rig.client('h2').open(path)));
  const bodies = Promise.all(responses.map((received) => received.bytes()));
  assert.equal(await rig.drain(), 0);
  for (const body of await bodies) assert.match(String(body), /^(\{"a":1\}\n)+$/);
});

it('a shutdown ends a busy gzip watch between two members', async (t) => {
  const member = gzipSync('{"a":1}\n');
  const rig = await startScriptedProxy(t, (_request, response) => {
    response.writeHead(200, { 'content-encoding': 'gzip' }).write(member.subarray(0, 12));
    const writer = setInterval(
      () => response.write(Buffer.concat([member.subarray(12), member.subarray(0, 12)])),
      5,
    );
    response.on('close', () => clearInterval(writer));
  });
  const body = (await rig.client('h2').open(WATCH)).bytes();
  assert.equal(await rig.drain(), 0);
  assert.match(String(gunzipSync(await body)), /^(\{"a":1\}\n)+$/);
});
