import { createReadStream } from 'node:fs';
import type { Command } from 'commander';
import { readPolicyBytes } from '../cluster/policy-file.ts';
import { formatFault, printable } from '../policy/fault.ts';
import { formatPolicy } from '../policy/format-policy.ts';
import { readPolicy, type PolicyReading } from '../policy/read-policy.ts';

export function addCheckCommand(program: Command): void {
  program
    .command('check')
    .description('check a policy: print it as understood, or else each fault with its line')
    .argument('<file>', 'YAML or JSON, bare or in a ConfigMap manifest; - for standard input')
    .action(check);
}

async function check(file: string): Promise<void> {
  const content = await readPolicyBytes(file === '-' ? process.stdin : createReadStream(file));
  const reading: PolicyReading = Buffer.isBuffer(content)
    ? readPolicy(content)
    : { kind: 'faults', faults: [{ line: undefined, message: content.problem }] };

  if (reading.kind === 'policy') {
    process.stdout.on('error', (error: NodeJS.ErrnoException) => {
      // A reader such as `head` may leave early.
      if (error.code !== 'EPIPE') throw error;
    });
    process.stdout.write(formatPolicy(reading.policy));
    return;
  }
  const source = file === '-' ? '<stdin>' : printable(file);
  process.stderr.write(reading.faults.map((fault) => `${formatFault(source, fault)}\n`).join(''));
  process.exitCode = 1;
}
