import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import {
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  statSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { it } from 'node:test';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { LogFile } from '../../src/telemetry/log-file.ts';
import { recordingLog, scratchFolder } from '../support/scratch.ts';

it('appends, and follows a rotation', async (t) => {
  const path = scratchFolder(t).write('access.log', 'old\n');
  const writer = new LogFile(path, recordingLog().log);
  writer.add('one');
  await waitUntil('the first line', () => readFileSync(path, 'utf8').includes('one'));
  renameSync(path, `${path}.1`);
  await waitUntil('a new file', () => existsSync(path));
  writer.add('two');
  await writer.close(30_000);
  assert.equal(readFileSync(`${path}.1`, 'utf8'), 'old\none\n');
  assert.equal(readFileSync(path, 'utf8'), 'two\n');
});

it('drops whole lines while nobody reads, and delivers the rest once someone does', async (t) => {
  const path = join(scratchFolder(t).path, 'pipe');
  execFileSync('mkfifo', [path]);
  const { log, lines } = recordingLog();
  const writer = new LogFile(path, log);
  const line = 'x'.repeat(99_999);
  for (let i = 0; i < 100; i++) writer.add(line);
  t.after(() => writer.close(100));
  assert.equal(writer.droppedLines, 59);
  assert.equal(lines.length, 1);

  const reader = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  t.after(() => closeSync(reader));
  const expected = `${line}\n`.repeat(41);
  const received = Buffer.alloc(expected.length);
  let length = 0;
  const reading = setInterval(() => {
    try {
      length += readSync(reader, received, length, received.length - length, null);
    } catch (error) {
      assert.equal(error.code, 'EAGAIN');
    }
  }, 1);
  t.after(() => clearInterval(reading));
  await waitUntil('the kept lines', () => length === received.length).finally(() =>
    clearInterval(reading),
  );
  assert.ok(received.toString() === expected);
});

it('names a path that cannot be opened', (t) => {
  const path = join(scratchFolder(t).path, 'missing', 'access.log');
  assert.throws(() => new LogFile(path, recordingLog().log), /--access-log.*no such file/);
});

it('writes on once its folder is back', async (t) => {
  const path = scratchFolder(t).write('logs/access.log', '');
  const { log, lines } = recordingLog();
  const writer = new LogFile(path, log);
  t.after(() => writer.close(100));
  rmSync(dirname(path), { recursive: true });
  await waitUntil('the warning', () => lines.length > 0);
  mkdirSync(dirname(path));
  await waitUntil(
    'a line',
    () => (writer.add('line'), existsSync(path) && statSync(path).size > 0),
  );
});
