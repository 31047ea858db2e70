import { spawnSync } from 'node:child_process';
import { homedir } from 'node:os';
import { join } from 'node:path';

// conda-forge has no Prometheus. Debian's is unpacked, not installed, which needs no root and starts
// no server. Newer releases give promtool a package of its own.
const UNPACK_SCRIPT = `
set -e
mkdir -p "$(dirname "$1")"
work=$(mktemp -d "$1-XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial
get() { apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" "$@"; }
get update || true # A source that fails need not be the one with the package.
get download "$2" || get download prometheus
dpkg-deb --extract ./*.deb files
mv "files/usr/bin/$2" "$1"
`;

const runs = (program: string) => spawnSync(program, ['--version']).status === 0;

/** From $PATH, or else from Debian's packages into the cache, once. */
export function locatePrometheus(program: 'prometheus' | 'promtool'): string {
  const cache = process.env.XDG_CACHE_HOME || join(homedir(), '.cache');
  const cached = join(cache, 'evenkeel', program);
  const found = [program, cached].find(runs);
  if (found) return found;
  const { status, stderr } = spawnSync('/bin/sh', ['-c', UNPACK_SCRIPT, 'unpack', cached, program]);
  if (status === 0) return cached;
  throw new Error(`Put ${program} on $PATH. apt-get could not fetch it: ${stderr}`);
}
