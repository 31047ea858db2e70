import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, statSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { PACKAGE_URL } from '../../../bench/sandbox/package-paths.ts';

const CONTEXT = fileURLToPath(PACKAGE_URL);
const linesOf = (path: string) =>
  readFileSync(join(CONTEXT, path), 'utf8')
    .split('\n')
    .filter((line) => line !== '' && !line.startsWith('#'));

/**
 * Carries out deploy/Dockerfile without a container engine: each stage is a folder, and this
 * machine's Node and shell stand in for the base image. An instruction that it does not know fails.
 */
export async function buildImage(folder: string) {
  const sentToBuilder = linesOf('.dockerignore').map((line) => line.replace(/^!/, ''));
  const roots = new Map<string, string>();
  let stage;

  function copy(words: string[]) {
    const from = /^--from=(.+)/.exec(words[0])?.[1];
    const target = join(stage.cwd, words.at(-1));
    for (const source of words.slice(from ? 1 : 0, -1)) {
      assert.ok(from ?? sentToBuilder.includes(source), `.dockerignore leaves out ${source}`);
      const path = join(from ? roots.get(from) : CONTEXT, source);
      const isIntoFolder = words.at(-1).endsWith('/') && statSync(path).isFile();
      const to = isIntoFolder ? join(target, basename(path)) : target;
      cpSync(path, to, { recursive: true, verbatimSymlinks: true });
    }
  }

  const instructions = {
    FROM([, , name = 'last']) {
      const root = join(folder, name);
      roots.set(name, root);
      stage = { root, cwd: root, env: baseEnvironment() };
    },
    WORKDIR: ([path]) => mkdirSync((stage.cwd = join(stage.root, path)), { recursive: true }),
    COPY: copy,
    RUN: (words) =>
      promisify(execFile)('/bin/sh', ['-c', words.join(' ')], {
        cwd: stage.cwd,
        env: stage.env,
      }),
    ENV(pairs) {
      for (const [name, value] of pairs.map((pair) => pair.split('='))) {
        const rooted = value.startsWith('/') ? stage.root + value : value;
        stage.env[name] = rooted.replace('$PATH', () => stage.env.PATH);
      }
    },
    USER: ([user]) => (stage.user = user),
    EXPOSE: (ports) => (stage.ports = ports.map(Number)),
    ENTRYPOINT: (words) => (stage.entrypoint = JSON.parse(words.join(' '))),
    CMD: (words) => (stage.command = JSON.parse(words.join(' '))),
  };
  for (const line of linesOf('deploy/Dockerfile')) {
    const [instruction, ...words] = line.split(' ');
    await instructions[instruction](words);
  }
  return stage;
}

/** Nothing of this checkout, which `npm test` puts in the environment; and npm's cache first. */
function baseEnvironment() {
  const kept = Object.entries(process.env).filter(
    ([name]) =>
      !/^(NODE_(ENV|PATH|OPTIONS|TEST)|npm_(?!config_)|npm_config_local_prefix)/.test(name),
  );
  const folders = process.env.PATH.split(delimiter);
  return {
    ...Object.fromEntries(kept),
    PATH: folders.filter((path) => !path.includes('node_modules')).join(delimiter),
    npm_config_prefer_offline: 'true',
    npm_config_update_notifier: 'false',
  };
}
