// The building blocks of the schema. Every scalar arrives as text, or as null if it was left blank,
// so each block tells the JSON Schema through `meta` what that text must be.
import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { parseDurationMs } from '../../util/duration.ts';
import { quote } from '../../util/printable.ts';
import { MAX_FAULTS } from '../fault.ts';
import { isMapping } from '../yaml/yaml-tree.ts';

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
  return scalar(wanted, (input) => (pattern.test(input) ? input : undefined)).meta({
    pattern: pattern.source,
  });
}

/** Refuses what looks right on the screen and would silently match nothing. */
export function visibleText(noun: string, maxLength: number): z.ZodType<string> {
  return scalar(`${noun} of 1 to ${maxLength} characters`, (input) =>
    input.length > 0 && input.length <= maxLength ? input : undefined,
  )
    .refine(
      (input) => !input.includes('\ufffd'),
      'has a byte that is not UTF-8; save the file as UTF-8',
    )
    .refine(
      (input) => !/[\p{Cc}\u200b\ufeff]/u.test(input),
      'has an invisible character; type it again',
    )
    .refine((input) => input === input.trim(), 'starts or ends with a space; remove it')
    .refine((input) => !/^[“”‘’]|[“”‘’]$/.test(input), 'is in curly quotes; use straight ones')
    .meta({ minLength: 1, maxLength });
}

/** Refuses `010` and `1.000`, which mean different numbers to different readers. */
export function readWholeNumber(input: string, min: number, max: number): number | undefined {
  const value = /^\+?(?:0|[1-9]\d*)(?:\.00?)?$/.test(input.trim()) ? Number(input) : NaN;
  return value >= min && value <= max ? value : undefined;
}

export function wholeNumber(min: number, max: number): z.ZodType<number> {
  return scalar(`a whole number from ${min} to ${max}`, (input) =>
    readWholeNumber(input, min, max),
  ).meta({ type: 'integer', minimum: min, maximum: max });
}

export function durationMs(maxSeconds: number): z.ZodType<number> {
  return scalar(`a duration from 1ms to ${maxSeconds}s with its unit, such as 15s`, (input) => {
    const ms = parseDurationMs(input.replaceAll(' ', '')) ?? 0;
    return ms >= 1 && ms <= maxSeconds * 1000 ? ms : undefined;
  }).meta({ pattern: '^([0-9.]+(ns|us|µs|ms|s|m|h))+$' });
}

/** Takes the spellings of YAML 1.1 too, as Kubernetes does. */
export const flag = scalar('true or false', (input) => {
  if (/^(?:true|yes|on)$/i.test(input)) return true;
  return /^(?:false|no|off)$/i.test(input) ? false : undefined;
}).meta({ type: 'boolean' });

/** One of `words`, typed in any case. */
export function oneOf<const Word extends string>(words: readonly Word[]): z.ZodType<Word> {
  const wanted = new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(words);
  return scalar(wanted, (input) =>
    words.find((word) => word.toLowerCase() === input.trim().toLowerCase()),
  ).meta({ enum: words });
}

/** A list. Left blank, as when its last item is commented out, it is empty. */
export function list<T>(item: z.ZodType<T>, maxItems?: number): z.ZodType<T[]> {
  const items = z.array(item, { error: expected('a list') });
  return z.preprocess(
    (input) =>
      Array.isArray(input) ? untilTooManyFaults(input, item) : input === null ? [] : input,
    maxItems === undefined
      ? items
      : items
          .refine(({ length }) => length <= maxItems, `must have at most ${maxItems} entries`)
          .meta({ maxItems }),
  );
}

/** Finding every fault in a long list of garbage would take seconds, and only the first are shown. */
function untilTooManyFaults(items: unknown[], item: z.ZodType): unknown[] {
  if (items.length <= MAX_FAULTS) return items;
  let faults = 0;
  const last = items.findIndex(
    (input) => (faults += item.safeParse(input).error?.issues.length ?? 0) > MAX_FAULTS,
  );
  return last < 0 ? items : items.slice(0, last + 1);
}

type Mapping<Shape extends z.ZodRawShape> = z.output<z.ZodObject<Shape>>;

/**
 * A mapping with the keys of `shape` and no others. Left blank, it is empty. `misplacedKeys` has the
 * message for each key that is known elsewhere.
 */
export function mapping<Shape extends z.ZodRawShape>(
  shape: Shape,
  misplacedKeys: Readonly<Record<string, string>> = {},
): z.ZodType<Mapping<Shape>> {
  const keys = Object.keys(shape);
  const otherKey = z.custom<never>(() => false, {
    abort: false,
    error: ({ path }) => {
      const key = String(path?.at(-1));
      return Object.hasOwn(misplacedKeys, key) ? misplacedKeys[key] : unknownKey(key, keys);
    },
  });
  const error = expected(`a mapping with the keys ${keys.join(', ')}`);
  return z.preprocess(
    (input) => (isMapping(input) ? untilTooManyKeys(input, shape) : input === null ? {} : input),
    z.object(shape, { error }).catchall(otherKey) as z.ZodType<Mapping<Shape>>,
  );
}

function untilTooManyKeys(input: Record<string, unknown>, shape: z.ZodRawShape): object {
  if (Object.keys(input).length <= MAX_FAULTS) return input;
  let unknownKeys = 0;
  return Object.fromEntries(
    Object.entries(input).filter(
      ([key]) => Object.hasOwn(shape, key) || unknownKeys++ <= MAX_FAULTS,
    ),
  );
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
