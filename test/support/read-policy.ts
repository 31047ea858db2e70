import { completePolicy } from '../../src/policy/complete-policy.ts';
import { readPolicyEntries } from '../../src/policy/read-policy.ts';

export function readPolicy(input: string | Uint8Array) {
  const reading = readPolicyEntries(input);
  if ('faults' in reading) return { kind: 'faults', faults: reading.faults };
  return { kind: 'policy', policy: completePolicy(reading.value) };
}
