// Makes a fresh clone ready to run: installs the dependencies if they are missing or stale, then builds.
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';

const modifiedMs = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const installed = modifiedMs('node_modules/.package-lock.json') >= modifiedMs('package-lock.json');

// `npm ci` builds too, through the `prepare` script.
const { status } = spawnSync('npm', installed ? ['run', '--silent', 'build'] : ['ci'], {
  stdio: 'inherit',
});
process.exit(status ?? 1);
