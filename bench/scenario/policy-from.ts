import { completePolicy } from '../../src/policy/complete-policy.ts';
import { formatFault } from '../../src/policy/fault.ts';
import type { Policy } from '../../src/policy/policy.ts';
import { readPolicyEntries } from '../../src/policy/read-policy.ts';
import { UserError } from '../../src/util/errors.ts';

export function policyFrom(input: string | Uint8Array, source: string): Policy {
  const reading = readPolicyEntries(input);
  if ('value' in reading) return completePolicy(reading.value);
  throw new UserError(reading.faults.map((fault) => formatFault(source, fault)).join('\n'));
}
