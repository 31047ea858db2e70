import { createReadStream } from 'node:fs';
import { formatFault, type Fault } from '../policy/fault.ts';
import { readPolicyBytes } from '../policy/sources/file.ts';
import type { ParseResult } from '../policy/yaml/read-document.ts';
import { printable } from '../util/printable.ts';

/**
 * Reads a file that a command was given, or standard input for `-`. With faults, it prints them,
 * makes the exit code 1 and gives undefined.
 */
export async function readOrComplain<T>(
  file: string,
  read: (bytes: Buffer) => ParseResult<T>,
): Promise<{ readonly value: T; readonly bytes: Buffer } | undefined> {
  const content = await readPolicyBytes(file === '-' ? process.stdin : createReadStream(file));
  if (Buffer.isBuffer(content)) {
    const reading = read(content);
    if ('value' in reading) return { value: reading.value, bytes: content };
    printFaults(file, reading.faults);
  } else {
    printFaults(file, [{ line: undefined, message: content.problem }]);
  }
  process.exitCode = 1;
  return undefined;
}

export function printFaults(file: string, faults: readonly Fault[]): void {
  const source = file === '-' ? '<stdin>' : printable(file);
  process.stderr.write(faults.map((fault) => `${formatFault(source, fault)}\n`).join(''));
}
