import { createReadStream } from 'node:fs';
import type { Policy } from '../../src/policy/policy.ts';
import { readPolicyBytes } from '../../src/policy/sources/file.ts';
import { UserError } from '../../src/util/errors.ts';
import { policyFrom } from '../scenario/policy-from.ts';

/** Its error has a line for each fault. */
export async function readPolicyFile(path: string): Promise<Policy> {
  const content = await readPolicyBytes(createReadStream(path));
  if (!Buffer.isBuffer(content)) throw new UserError(`${path}: ${content.problem}`);
  return policyFrom(content, path);
}
