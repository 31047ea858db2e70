import { createInterface } from 'node:readline/promises';
import type { BrakeRequest } from '../../admission/brakes/brake.ts';
import { dangersOf, type DryRun } from '../../operator/dry-run/dry-run.ts';
import { UserError } from '../../util/errors.ts';
import { printable } from '../../util/printable.ts';
import { jsonText, tableText } from '../output/terminal.ts';
import type { ProxyClient } from './proxy-client.ts';

const warn = (warnings: readonly string[]): void =>
  warnings.forEach((warning) => process.stderr.write(`warning: ${printable(warning)}\n`));

/**
 * Gives the brake with its resources as plurals, once a person at a terminal has agreed to its dangers.
 * A brake is for emergencies, so a check that fails does not stop it.
 */
export async function checkBrake(
  client: ProxyClient,
  asked: BrakeRequest,
  isAgreed: boolean,
): Promise<BrakeRequest> {
  const checked = await client.call<DryRun>('POST', 'dryrun', asked).catch((error: unknown) => {
    if (!(error instanceof UserError)) throw error;
    const warnings = [
      'the brake could not be checked first, so names must be exact and resources plural',
    ];
    return { resources: asked.resources, warnings, dangers: dangersOf(asked, [], undefined) };
  });
  warn([...checked.warnings, ...checked.dangers]);
  if (checked.dangers.length > 0 && !isAgreed && process.stdin.isTTY && process.stderr.isTTY) {
    const terminal = createInterface({ input: process.stdin, output: process.stderr });
    const answer = await terminal
      .question('Set it all the same? [y/N] ')
      .catch(() => '')
      .finally(() => terminal.close());
    if (!/^y(es)?$/i.test(answer.trim())) throw new UserError('no brake was set');
  }
  return { ...asked, resources: [...checked.resources] };
}

export function printDryRun(runs: readonly DryRun[], output: 'table' | 'json'): void {
  const run = {
    resources: runs[0]?.resources,
    windowSeconds: Math.max(...runs.map(({ windowSeconds }) => windowSeconds)),
    requests: runs.reduce((sum, { requests }) => sum + requests, 0),
    clients: runs.flatMap(({ clients }) => clients).sort((a, b) => b.requests - a.requests),
    dangers: [...new Set(runs.flatMap(({ dangers }) => dangers))],
    warnings: (runs[0]?.warnings ?? []).filter((warning) =>
      runs.every(({ warnings }) => warnings.includes(warning)),
    ),
  };
  if (output === 'json') return void process.stdout.write(jsonText(run));
  warn([...run.warnings, ...run.dangers]);
  const table = tableText<DryRun['clients'][number]>(
    [
      { title: 'REQUESTS', isNumber: true, cell: ({ requests }) => String(requests) },
      { title: 'TENANT', cell: ({ tenant }) => tenant },
      { title: 'REQUEST', cell: ({ kind }) => kind },
      { title: 'USER', cell: ({ user }) => user },
      { title: 'USER AGENT', cell: ({ userAgent }) => userAgent },
    ],
    run.clients,
  );
  const where = runs.length === 1 ? 'this replica' : `${runs.length} replicas`;
  const summary = `No brake was set. It matches ${run.requests} requests of the last ${run.windowSeconds} s at ${where}.\n`;
  process.stdout.write(summary + (run.clients.length > 0 ? `\n${table}` : ''));
}
