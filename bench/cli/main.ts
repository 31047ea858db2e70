#!/usr/bin/env node
import { Command } from 'commander';
import { UserError } from '../../src/util/errors.ts';
import { printable } from '../../src/util/printable.ts';
import { addBurstsCommand } from '../bursts/command.ts';
import { addFrontDoorCommand } from '../front-door/command.ts';
import { addMatrixCommand } from '../matrix/command.ts';
import { addSchedulerCommand } from '../scheduler/command.ts';
import { addSimulateCommand } from '../simulator/command.ts';
import { addGroupCommand } from '../simulator/group/group-command.ts';
import { addTenancyCommand } from '../tenancy/command.ts';
import { addUsageCommand } from '../usage/command.ts';
import { addDemoCommand } from './demo.ts';
import { addRunCommand } from './run.ts';

const program = new Command('evenkeel-bench').description(
  'Load tests that show what a noisy tenant does to its neighbours, with and without Evenkeel',
);
addDemoCommand(program);
addRunCommand(program);
addSimulateCommand(program);
addMatrixCommand(program);
addBurstsCommand(program);
addSchedulerCommand(program);
addGroupCommand(program);
addTenancyCommand(program);
addUsageCommand(program);
addFrontDoorCommand(program);

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof UserError)) throw error;
  process.stderr.write(`${error.message.split('\n').map(printable).join('\n')}\n`);
  process.exitCode = 1;
}
