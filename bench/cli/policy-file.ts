import { createReadStream } from 'node:fs';
import { formatFault } from '../../src/policy/fault.ts';
import type { Policy } from '../../src/policy/policy.ts';
import { readPolicy } from '../../src/policy/read-policy.ts';
import { readPolicyBytes } from '../../src/policy/sources/file.ts';
import { UserError } from '../../src/util/errors.ts';

/** Its error has a line for each fault. */
export async function readPolicyFile(path: string): Promise<Policy> {
  const content = await readPolicyBytes(createReadStream(path));
  if (!Buffer.isBuffer(content)) throw new UserError(`${path}: ${content.problem}`);
  const reading = readPolicy(content);
  if (reading.kind === 'policy') return reading.policy;
  throw new UserError(reading.faults.map((fault) => formatFault(path, fault)).join('\n'));
}
