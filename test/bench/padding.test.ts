import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { configMap } from '../../bench/load/calls.ts';
import { paddingFor } from '../../bench/load/padding.ts';

for (const [count, bytes] of [
  [1000, 3000],
  [10, 300_000],
]) {
  test(`${count} objects of ${bytes} bytes compress as real ones do`, () => {
    const items = Array.from({ length: count }, (_, at) => ({
      ...configMap('read', at, paddingFor(bytes)),
      uid: randomUUID(),
    }));
    const json = JSON.stringify(items);
    // The API server compresses at this level.
    const ratio = json.length / gzipSync(json, { level: 1 }).length;
    assert.ok(ratio > 5 && ratio < 10, String(ratio));
  });
}

test('padding needs no escapes, so its length is its length in JSON', () => {
  assert.equal(JSON.stringify(paddingFor(3000)).length, 3000 - 440 + 2);
});
