import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pino } from 'pino';

/** A folder that goes when the test ends. */
export function scratchFolder(t) {
  const path = mkdtempSync(join(tmpdir(), 'evenkeel-test-'));
  t.after(() => rmSync(path, { recursive: true, force: true }));
  function write(name: string, content: string | Buffer) {
    const file = join(path, name);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content);
    return file;
  }
  return { path, write };
}

/** Sets environment variables until the test ends. */
export function setEnvironment(t, values: Record<string, string>) {
  const original = { ...process.env };
  Object.assign(process.env, values);
  t.after(() => {
    for (const name of Object.keys(values)) delete process.env[name];
    Object.assign(process.env, original);
  });
}

export function recordingLog() {
  const lines: string[] = [];
  return { lines, log: pino({ base: undefined }, { write: (line) => lines.push(line) }) };
}
