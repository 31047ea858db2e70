import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { followPolicyFile } from '../../src/policy/sources/file.ts';

const withSeats = (seats) => `version: 1\nseats: ${seats}\n`;

function folderFor(t) {
  const folder = mkdtempSync(join(tmpdir(), 'evenkeel-test-'));
  t.after(() => rmSync(folder, { recursive: true }));
  return (name) => join(folder, name);
}

async function follow(t, path) {
  const heard = [];
  const listener = {
    changed: ({ seats }) => heard.push(seats.max),
    rejected: () => heard.push('rejected'),
  };
  const informer = await followPolicyFile(path, listener, { info() {}, error() {} });
  t.after(() => informer.stop());
  return { heard, hear: (what) => waitUntil(String(what), () => heard.at(-1) === what) };
}

describe('a policy file', { concurrency: true }, () => {
  test("is followed through an editor's renames", async (t) => {
    const at = folderFor(t);
    writeFileSync(at('policy.yaml'), withSeats(1));
    const { heard, hear } = await follow(t, at('policy.yaml'));
    for (const seats of [2, 3]) {
      renameSync(at('policy.yaml'), at('policy.yaml~'));
      writeFileSync(at('policy.yaml'), withSeats(seats));
      await hear(seats);
    }
    assert.deepEqual(heard, [1, 2, 3]);
  });

  test("is followed through the kubelet's swap of a symbolic link", async (t) => {
    const at = folderFor(t);
    const publish = (seats) => {
      mkdirSync(at(`..${seats}`));
      writeFileSync(at(`..${seats}/policy.yaml`), withSeats(seats));
      symlinkSync(`..${seats}`, at('..data_tmp'));
      renameSync(at('..data_tmp'), at('..data'));
      rmSync(at(`..${seats - 1}`), { recursive: true, force: true });
    };
    publish(1);
    symlinkSync('..data/policy.yaml', at('policy.yaml'));
    const { heard, hear } = await follow(t, at('policy.yaml'));
    for (const seats of [2, 3]) {
      publish(seats);
      await hear(seats);
    }
    assert.deepEqual(heard, [1, 2, 3]);
  });

  test('is applied again when it comes back unchanged', async (t) => {
    const at = folderFor(t);
    writeFileSync(at('policy.yaml'), withSeats(1));
    const { heard, hear } = await follow(t, at('policy.yaml'));
    renameSync(at('policy.yaml'), at('away'));
    await hear('rejected');
    renameSync(at('away'), at('policy.yaml'));
    await hear(1);
    assert.deepEqual(heard, [1, 'rejected', 1]);
  });

  test('must be good to begin with', async (t) => {
    const at = folderFor(t);
    writeFileSync(at('bad.yaml'), withSeats('many'));
    await assert.rejects(follow(t, at('bad.yaml')), /bad.yaml:2: seats must be auto/);
    await assert.rejects(follow(t, at('absent.yaml')), /no such file/);
    await assert.rejects(follow(t, at('.')), /this is a folder/);
  });
});
