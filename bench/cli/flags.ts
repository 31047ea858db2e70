import { InvalidArgumentError } from 'commander';
import type { z } from 'zod';
import { distanceDuration, runDuration, warmUpDuration } from '../scenario/schema.ts';
import { TARGET_NAMES, type TargetName } from '../targets/target-names.ts';

const MAX_REPEATS = 100;

function parseWith(schema: z.ZodType<number>, text: string): number {
  const { data, error } = schema.safeParse(text);
  if (error) throw new InvalidArgumentError(`It ${error.issues[0]?.message ?? 'is not valid'}.`);
  return data;
}

export const durationFlag = (text: string): number => parseWith(runDuration, text);
export const warmUpFlag = (text: string): number => parseWith(warmUpDuration, text);
export const distanceFlag = (text: string): number => parseWith(distanceDuration, text);

export function repeatsFlag(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_REPEATS) return Number(text);
  throw new InvalidArgumentError(`It must be a whole number from 1 to ${MAX_REPEATS}.`);
}

export function targetsFlag(text: string): TargetName[] {
  const targets = text.split(',').map((name) => {
    const target = TARGET_NAMES.find((known) => known === name.trim());
    if (target) return target;
    throw new InvalidArgumentError(`Choose from ${TARGET_NAMES.join(', ')}.`);
  });
  return [...new Set(targets)];
}
