import assert from 'node:assert/strict';
import { it } from 'node:test';
import fc from 'fast-check';
import { decodeText } from '../../src/util/decode-text.ts';

const RUNS = { seed: 1, numRuns: 500 };

it('reads back any text that starts in ASCII, in each encoding, with or without a mark', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary' }), fc.constantFrom('', '\ufeff'), (rest, mark) => {
      const text = `v:${rest}`;
      const utf16 = () => Buffer.from(mark + text, 'utf16le');
      for (const bytes of [Buffer.from(mark + text), utf16(), utf16().swap16()]) {
        assert.equal(decodeText(bytes), text);
      }
    }),
    RUNS,
  );
});

it('makes well-formed text of any bytes', () => {
  fc.assert(
    fc.property(fc.uint8Array(), (bytes) => decodeText(bytes).isWellFormed()),
    RUNS,
  );
});
