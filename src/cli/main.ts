#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { UserError } from '../util/errors.ts';
import { addBrakeCommand } from './commands/brake.ts';
import { addCheckCommand } from './commands/check.ts';
import { addExplainCommand } from './commands/explain.ts';
import { addKubeconfigCommand } from './commands/kubeconfig.ts';
import { addServeCommand } from './commands/serve.ts';
import { addTopCommand } from './commands/top.ts';

// This file runs from dist/src/cli.
const manifest = readFileSync(new URL('../../../package.json', import.meta.url), 'utf8');
const { version, description } = JSON.parse(manifest) as { version: string; description: string };

const program = new Command('evenkeel').description(description).version(version);
addServeCommand(program);
addCheckCommand(program);
addKubeconfigCommand(program);
addExplainCommand(program);
addTopCommand(program);
addBrakeCommand(program);

// A reader such as `head` may leave early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
  process.exit();
});

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof UserError)) throw error;
  process.stderr.write(`error: ${error.message}\n`, () => process.exit(1));
}
