// Runs the named test files, or all of them. Node 20's test runner cannot find TypeScript files itself.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';

const named = process.argv.slice(2);
const all = readdirSync('test', { recursive: true })
  .filter((path) => path.endsWith('.test.ts'))
  .map((path) => join('test', path));

const flags = ['--import=tsx', '--test', '--test-concurrency=3', '--test-reporter=spec'];
const { status } = spawnSync(process.execPath, [...flags, ...(named.length > 0 ? named : all)], {
  stdio: 'inherit',
  // The tests start dozens of API servers, whose start is to a good part garbage collection.
  env: { ...process.env, GOGC: '300' },
});
process.exit(status ?? 1);
