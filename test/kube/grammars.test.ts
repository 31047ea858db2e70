import assert from 'node:assert/strict';
import { it } from 'node:test';
import fc from 'fast-check';
import { nameSelectedBy } from '../../src/kube/request/field-selector.ts';
import { readListQuery } from '../../src/kube/request/list-query.ts';
import { parseQuery, percentDecode } from '../../src/kube/request/url-encoding.ts';
import { parseDurationMs } from '../../src/util/duration.ts';

const RUNS = { seed: 1, numRuns: 1000 };
const textOf = (...units) => fc.string({ unit: fc.constantFrom(...units) });
const anyText = fc.string({ unit: 'binary' });

it('decodes any text from its escapes or its raw bytes', () => {
  fc.assert(
    fc.property(anyText, (text) => {
      assert.equal(percentDecode(encodeURIComponent(text)), text);
      const raw = Buffer.from(text.replaceAll('%', '%25')).toString('latin1');
      assert.equal(percentDecode(raw), text);
    }),
    RUNS,
  );
});

it('reads a query as URLSearchParams does, less the pairs that Go drops', () => {
  const isKept = (pair) => pair !== '' && !/;|%(?![0-9a-f]{2})/i.test(pair);
  fc.assert(
    fc.property(fc.array(textOf(...'ab==+;%4', '%26', '%3D', '%3b', '%C3%A9', '%25')), (pairs) => {
      const kept = new URLSearchParams(pairs.filter(isKept).join('&'));
      const query = parseQuery(pairs.join('&'));
      for (const key of [...kept.keys(), ...query.keys()].filter(Boolean)) {
        assert.equal(query.get(key), kept.get(key));
      }
    }),
    RUNS,
  );
});

it('finds the name in a field selector, whatever the values of its other terms', () => {
  const value = textOf(...'a,=\\!', 'metadata.name', ',metadata.name=a');
  const escape = (text) => text.replace(/[\\,=]/g, '\\$&');
  const other = fc
    .tuple(fc.constantFrom('a=', 'a==', 'metadata.name!=', 'metadata.names='), value)
    .map(([start, text]) => start + escape(text));
  fc.assert(
    fc.property(fc.array(other), fc.nat(), value, (others, at, name) => {
      assert.equal(nameSelectedBy(others.join()), '');
      const terms = others.toSpliced(at % (others.length + 1), 0, `metadata.name=${escape(name)}`);
      assert.equal(nameSelectedBy(terms.join()), name);
      assert.equal(nameSelectedBy([...terms, 'no-operator'].join()), undefined);
    }),
    RUNS,
  );
});

it('takes a limit exactly when it is a positive int64', () => {
  const nearTheEdge = fc.bigInt(-3n, 3n).map((offset) => 2n ** 63n + offset);
  const magnitude = fc.oneof(nearTheEdge, fc.bigInt(0n, 2n ** 70n), fc.bigInt(0n, 9n));
  fc.assert(
    fc.property(fc.constantFrom('', '+', '-'), fc.nat(25), magnitude, (sign, zeros, number) => {
      const limit = `${sign}${'0'.repeat(zeros)}${number}`;
      const { options } = readListQuery(new Map([['limit', limit]]), false);
      assert.equal(options.limit, sign !== '-' && number < 2n ** 63n ? Number(number) : 0);
    }),
    RUNS,
  );
});

it('sums the terms of a duration, and gives nothing but a finite number for any text', () => {
  const MS = { us: 0.001, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
  const term = fc.tuple(fc.nat(9999), fc.constantFrom(...Object.keys(MS)));
  fc.assert(
    fc.property(fc.array(term, { minLength: 1 }), (terms) => {
      const text = terms.map(([quarters, unit]) => `${quarters / 4}${unit}`).join('');
      const totalMs = terms.reduce((sum, [quarters, unit]) => sum + (quarters / 4) * MS[unit], 0);
      assert.equal(parseDurationMs(text), totalMs);
      assert.equal(parseDurationMs(`${text}1`), undefined);
    }),
    RUNS,
  );
  fc.assert(
    fc.property(textOf(...'019.+-e hms', 'constructor', '9'.repeat(400)), (text) => {
      assert.ok(Number.isFinite(parseDurationMs(text) ?? 0));
    }),
    RUNS,
  );
});
