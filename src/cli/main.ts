#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { Rejection } from '../kube/status.ts';
import { UserError } from '../util/errors.ts';

const COMMANDS = [
  'serve',
  'init',
  'check',
  'kubeconfig',
  'explain',
  'top',
  'usage',
  'brake',
  'doctor',
  'front-door',
];

type CommandModule = Record<'addCommand', (program: Command) => void>;

// This file runs from dist/src/cli.
const manifest = readFileSync(new URL('../../../package.json', import.meta.url), 'utf8');
const { version, description } = JSON.parse(manifest) as { version: string; description: string };

const program = new Command('evenkeel').description(description).version(version);
// Only the command that is run is loaded, which keeps `serve` small and the others quick.
const named = COMMANDS.filter((name) => name === process.argv[2]);
for (const name of named.length > 0 ? named : COMMANDS) {
  const { addCommand } = (await import(`./commands/${name}.js`)) as CommandModule;
  addCommand(program);
}

// A reader such as `head` may leave early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
  process.exit();
});

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof UserError || error instanceof Rejection)) throw error;
  process.stderr.write(`error: ${error.message}\n`, () => process.exit(1));
}
