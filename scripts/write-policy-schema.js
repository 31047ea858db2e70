// Writes config/policy.schema.json from the built code. Run `npm run build` first.
import { writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { policyJsonSchema } from '../dist/src/policy/schema/json-schema.js';

const filepath = 'config/policy.schema.json';
const options = { ...(await resolveConfig(filepath)), filepath };
writeFileSync(filepath, await format(JSON.stringify(policyJsonSchema()), options));
