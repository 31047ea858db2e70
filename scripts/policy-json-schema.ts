import { z } from 'zod';
import { policySchema, seatRange, seats } from '../src/policy/schema/policy-schema.ts';
import { MAX_SEATS } from '../src/policy/schema/settings-schema.ts';
import { wholeNumber } from '../src/policy/schema/values.ts';

/**
 * The policy's JSON Schema, for editors. It has the usual spelling of each value, where the reader
 * takes others too, and cannot tell a fault that lies between two keys.
 */
export function policyJsonSchema(): object {
  const { $schema, ...keys } = convert(policySchema);
  return { $schema, title: 'Evenkeel policy', ...keys };
}

function convert(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  return z.toJSONSchema(schema, {
    target: 'draft-7',
    io: 'input',
    unrepresentable: 'any',
    override({ zodSchema, jsonSchema }) {
      if (jsonSchema.properties) jsonSchema.additionalProperties = false;
      if (zodSchema !== (seats as unknown)) return;
      jsonSchema.anyOf = convert(
        z.union([z.literal('auto'), wholeNumber(1, MAX_SEATS), seatRange]),
      ).anyOf;
    },
  });
}
