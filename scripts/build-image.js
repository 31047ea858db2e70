// Builds deploy/Dockerfile with docker, podman or buildah. It needs nothing else, not even `npm ci`.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';

const USAGE = `Usage: npm run image -- REPOSITORY[:TAG] [flags] [-- flags for the builder's "build"]

  --push            push the image
  --archive FILE    write it as an OCI archive
  --platform OS/CPU that of the cluster's nodes, such as linux/amd64 (default: this machine's)
  --base IMAGE      in place of the Dockerfile's base; it needs Node 24, npm and a shell
  --builder NAME    docker, podman or buildah (default: the first that works)

The tag is the package's version unless you give one.`;

/** How each builder writes an archive. That of docker is an OCI one from its version 25. */
const SAVE = {
  docker: (image, file) => ['save', '--output', file, image],
  podman: (image, file) => ['save', '--format=oci-archive', '--output', file, image],
  buildah: (image, file) => ['push', image, `oci-archive:${file}:${image}`],
};

function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

function readFlags() {
  const text = { type: 'string' };
  const flag = { type: 'boolean' };
  const options = {
    help: flag,
    push: flag,
    archive: text,
    platform: text,
    base: text,
    builder: text,
  };
  try {
    return parseArgs({ options, allowPositionals: true });
  } catch (error) {
    return fail(`${error.message.split('. ')[0]}\n\n${USAGE}`);
  }
}

const { values, positionals } = readFlags();
const [name, ...more] = positionals;
if (values.help) {
  console.log(USAGE);
  process.exit(0);
}
if (!name) fail(`name the image\n\n${USAGE}`);

// A docker client may be there without its daemon.
const builder = Object.keys(SAVE)
  .filter((each) => each === (values.builder ?? each))
  .find((each) => spawnSync(each, ['info'], { timeout: 20_000 }).status === 0);
if (!builder)
  fail(
    `"info" works for none of ${values.builder ?? 'docker, podman and buildah'}; install or start one`,
  );

function run(args) {
  const { status } = spawnSync(builder, args, { stdio: 'inherit' });
  if (status !== 0) fail(`"${builder} ${args[0]}" failed; its own message is above`);
}

const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const image = /:[^/]+$/.test(name) ? name : `${name}:${version}`;
const base = values.base ? [`--build-arg=BASE=${values.base}`] : [];
const platform = values.platform ? [`--platform=${values.platform}`] : [];
run(['build', '--file=deploy/Dockerfile', `--tag=${image}`, ...base, ...platform, ...more, '.']);
// npm runs its scripts in the package's folder, and tells where it was called.
if (values.archive) run(SAVE[builder](image, resolve(process.env.INIT_CWD ?? '', values.archive)));
if (values.push) run(['push', image]);
console.log(`${values.push ? 'Pushed' : 'Built'} ${image}`);
