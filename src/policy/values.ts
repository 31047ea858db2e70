// The building blocks of the schema. Every scalar arrives as text, or as null if it was left blank.
import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { parseDurationMs } from '../kube/duration.ts';
import { quote } from './fault.ts';

export const NOT_SUPPORTED = 'is not supported by this version of Evenkeel';

/** Words a fault as what was wanted and what was found. */
export function expected(wanted: string): (issue: { input?: unknown }) => string {
  return ({ input }) => {
    if (input === undefined) return `is missing; it must be ${wanted}`;
    if (input === null) return `has no value; it must be ${wanted}`;
    if (typeof input === 'string') return `must be ${wanted}, not ${quote(input)}`;
    if (typeof input === 'number') return `must be ${wanted}, not ${input}`;
    return `must be ${wanted}, not ${Array.isArray(input) ? 'a list' : 'a mapping'}`;
  };
}

/** A scalar that `read` makes sense of, or returns undefined for. */
export function scalar<T>(wanted: string, read: (text: string) => T | undefined): z.ZodType<T> {
  const error = expected(wanted);
  return z.string({ error }).transform((input, context) => {
    const value = read(input);
    if (value !== undefined) return value;
    context.issues.push({ code: 'custom', input, message: error({ input }) });
    return z.NEVER;
  });
}

export function text(wanted: string, pattern: RegExp): z.ZodType<string> {
  return scalar(wanted, (input) => (pattern.test(input) ? input : undefined));
}

/** Refuses `010` and `1.000`, which mean different numbers to different readers. */
export function readWholeNumber(input: string, min: number, max: number): number | undefined {
  const value = /^\+?(?:0|[1-9]\d*)(?:\.00?)?$/.test(input.trim()) ? Number(input) : NaN;
  return value >= min && value <= max ? value : undefined;
}

export function wholeNumber(min: number, max: number): z.ZodType<number> {
  return scalar(`a whole number from ${min} to ${max}`, (input) =>
    readWholeNumber(input, min, max),
  );
}

export function durationMs(maxSeconds: number): z.ZodType<number> {
  return scalar(`a duration from 1ms to ${maxSeconds}s with its unit, such as 15s`, (input) => {
    const ms = parseDurationMs(input.replaceAll(' ', '')) ?? 0;
    return ms >= 1 && ms <= maxSeconds * 1000 ? ms : undefined;
  });
}

/** Takes the spellings of YAML 1.1 too, as Kubernetes does. */
export const flag = scalar('true or false', (input) => {
  if (/^(?:true|yes|on)$/i.test(input)) return true;
  return /^(?:false|no|off)$/i.test(input) ? false : undefined;
});

/** One of `words`, typed in any case. */
export function oneOf<const Word extends string>(words: readonly Word[]): z.ZodType<Word> {
  const wanted = new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(words);
  return scalar(wanted, (input) =>
    words.find((word) => word.toLowerCase() === input.trim().toLowerCase()),
  );
}

/** A list. Left blank, as when its last item is commented out, it is empty. */
export function list<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return blankAs([], z.array(item, { error: expected('a list') }));
}

type Mapping<Shape extends z.ZodRawShape> = z.output<z.ZodObject<Shape>>;

/** A mapping with the keys of `shape` and no others. Left blank, it is empty. */
export function mapping<Shape extends z.ZodRawShape>(
  shape: Shape,
  unsupportedKeys: readonly string[] = [],
): z.ZodType<Mapping<Shape>> {
  const keys = Object.keys(shape);
  const otherKey = z.custom<never>(() => false, {
    abort: false,
    error: ({ path }) => {
      const key = String(path?.at(-1));
      return unsupportedKeys.includes(key) ? `${NOT_SUPPORTED}; remove it` : unknownKey(key, keys);
    },
  });
  const error = expected(`a mapping with the keys ${keys.join(', ')}`);
  return blankAs({}, z.object(shape, { error }).catchall(otherKey) as z.ZodType<Mapping<Shape>>);
}

/** Reads a key that was given no value as if it had `standIn`. */
export function blankAs<T>(standIn: unknown, schema: z.ZodType<T>): z.ZodType<T> {
  return z.preprocess((input) => (input === null ? standIn : input), schema);
}

function unknownKey(key: string, keys: readonly string[]): string {
  if (/^\/[/*]/.test(key)) return 'is not a known key; a comment starts with "#"';
  if (/^\w{1,64}:\S/.test(key)) return 'is not a known key; put a space after the colon';
  const typed = key.slice(0, 64).toLowerCase();
  const lowered = keys.map((known) => known.toLowerCase());
  const nearest = closest(typed, lowered);
  const suggestion = keys[lowered.indexOf(nearest)] ?? nearest;
  return distance(typed, nearest) <= Math.max(2, nearest.length / 3)
    ? `is not a known key; did you mean "${suggestion}"?`
    : `is not a known key; the nearest is "${suggestion}" (the keys here are ${keys.join(', ')})`;
}
