// Writes config/policy.schema.json.
import { writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { policyJsonSchema } from './policy-json-schema.ts';

const filepath = 'config/policy.schema.json';
const options = { ...(await resolveConfig(filepath)), filepath };
writeFileSync(filepath, await format(JSON.stringify(policyJsonSchema()), options));
