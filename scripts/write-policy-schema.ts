// Writes the policy's JSON Schema, for editors and for the chart.
import { writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { policyJsonSchema } from './policy-json-schema.ts';

for (const filepath of ['config/policy.schema.json', 'deploy/chart/files/policy.schema.json']) {
  const options = { ...(await resolveConfig(filepath)), filepath };
  writeFileSync(filepath, await format(JSON.stringify(policyJsonSchema()), options));
}
