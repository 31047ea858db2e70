import assert from 'node:assert/strict';
import { it } from 'node:test';
import fc from 'fast-check';
import { headerRecord } from '../../src/http/headers.ts';
import { forwardedHeaders, responseHeaders } from '../../src/proxy/headers.ts';

const RUNS = { seed: 1, numRuns: 300 };
const IDENTITY = ['authorization', 'impersonate-user', 'sec-websocket-protocol'];
const ORDINARY = ['accept', 'warning', '__proto__', 'constructor'];
const NEVER_ON = ['connection', 'transfer-encoding', 'upgrade', 'te', 'keep-alive', ':path'];
const NEVER_UP = ['host', 'content-length', 'expect', 'x-remote-user', 'x-remote-extra-a'];
const NAMES = [...IDENTITY, ...ORDINARY, ...NEVER_ON, ...NEVER_UP, 'x-forwarded-for'];

const name = fc.mixedCase(fc.constantFrom(...NAMES, 'connection', 'x-evenkeel-tenant'));
const value = fc.oneof(
  fc.string(),
  fc.array(name, { maxLength: 3 }).map((names) => names.join(' ,\t')),
);
const head = fc.array(fc.tuple(name, value), { size: 'medium' }).map((lines) => lines.flat());

const valuesOf = (lines, wanted) =>
  lines.filter((_, i) => i % 2 === 1 && lines[i - 1].toLowerCase() === wanted);
const unlessNamedByConnection = (lines, wanted) => {
  const options = valuesOf(lines, 'connection').join().toLowerCase().split(',');
  return options.some((option) => option.trim() === wanted) ? [] : valuesOf(lines, wanted);
};

it("forwards any request's identity and ordinary lines in order, and no line of the hop", () => {
  fc.assert(
    fc.property(head, (lines) => {
      const sent = forwardedHeaders(lines, '127.0.0.9');
      for (const each of IDENTITY) assert.deepEqual(valuesOf(sent, each), valuesOf(lines, each));
      for (const each of ORDINARY) {
        assert.deepEqual(valuesOf(sent, each), unlessNamedByConnection(lines, each));
      }
      for (const each of [...NEVER_ON, ...NEVER_UP]) assert.deepEqual(valuesOf(sent, each), []);
      assert.deepEqual(valuesOf(sent, 'x-forwarded-for'), [
        [...valuesOf(lines, 'x-forwarded-for'), '127.0.0.9'].join(', '),
      ]);
    }),
    RUNS,
  );
});

it("passes any response's ordinary lines in order, and none that speaks for the proxy", () => {
  fc.assert(
    fc.property(head, (lines) => {
      const record = headerRecord(responseHeaders(lines));
      for (const each of ORDINARY) {
        assert.deepEqual([record[each] ?? []].flat(), unlessNamedByConnection(lines, each));
      }
      for (const each of [...NEVER_ON, 'x-evenkeel-tenant']) assert.ok(!(each in record));
    }),
    RUNS,
  );
});
