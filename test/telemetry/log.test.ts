import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { it } from 'node:test';
import { builtPath } from '../../bench/sandbox/package-paths.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';

const LINES = 2000;
const FILL_BOTH_LOGS = `
  const { createLog } = require(${JSON.stringify(builtPath('src/telemetry/log.js'))});
  const { LogFile } = require(${JSON.stringify(builtPath('src/telemetry/log-file.js'))});
  const log = createLog('info');
  const writer = new LogFile('-', log);
  for (let i = 0; i < ${LINES}; i++) {
    log.info({ i }, 'x'.repeat(1000));
    writer.add('x'.repeat(1000));
  }
  writer.close(200).then(() => process.send('still running'));
  process.on('message', () => process.exit(0));`;

it(
  'runs on and can exit while nobody reads its output, and then loses no line',
  { timeout: 60_000 },
  async (t) => {
    const child = spawn(process.execPath, ['--no-warnings', '-e', FILL_BOTH_LOGS], {
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
    });
    t.after(() => child.kill('SIGKILL'));
    await once(child, 'message');

    const lines = [];
    createInterface(child.stderr).on('line', (line) => lines.push(line));
    await waitUntil('every line', () => lines.length === LINES);
    assert.deepEqual(
      lines.map((line) => JSON.parse(line).i),
      [...Array(LINES).keys()],
    );
    child.send('exit');
    assert.deepEqual(await once(child, 'exit'), [0, null]);
  },
);
