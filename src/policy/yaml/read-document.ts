import type { z } from 'zod';
import { decodeText } from '../../util/decode-text.ts';
import { quote } from '../../util/printable.ts';
import { MAX_FAULTS, type Fault } from '../fault.ts';
import { parseYaml } from './parse-yaml.ts';
import type { Flaw, YamlTree } from './yaml-tree.ts';

export const MAX_DOCUMENT_BYTES = 1024 * 1024;

export type ParseResult<T> = { readonly value: T } | { readonly faults: readonly Fault[] };

/** A reading whose faults are still offsets, and so can be moved into an enclosing text. */
export type Draft<T> = { readonly value: T } | { readonly flaws: readonly Flaw[] };

/** Makes sense of the documents in `text`. */
type Interpreter<T> = (trees: readonly YamlTree[], text: string) => Draft<T>;

/** Reads one YAML or JSON document. `noun` is what messages call it, such as "policy". */
export function readDocument<T>(
  input: string | Uint8Array,
  schema: z.ZodType<T>,
  noun: string,
): ParseResult<T> {
  return readDocuments(input, noun, (trees) => applySchema(trees, schema, noun));
}

export function readDocuments<T>(
  input: string | Uint8Array,
  noun: string,
  interpret: Interpreter<T>,
): ParseResult<T> {
  if (Buffer.byteLength(input) > MAX_DOCUMENT_BYTES) {
    return {
      faults: [{ line: undefined, message: `the ${noun} is larger than 1 MiB; shorten it` }],
    };
  }
  const text = normalize(typeof input === 'string' ? input : decodeText(input));
  const draft = draftOf(text, interpret);
  return 'value' in draft ? draft : { faults: toFaults(text, draft.flaws) };
}

/** No-break spaces come with text copied from a web page, and YAML does not take them as blanks. */
export function normalize(text: string): string {
  return text
    .replace(/^\ufeff/, '')
    .replace(/\r\n?/g, '\n')
    .replaceAll('\u00a0', ' ');
}

/** Keeps one flaw more than is shown, so that the reader can be told that there are more. */
export function draftOf<T>(text: string, interpret: Interpreter<T>): Draft<T> {
  const parsed = parseYaml(text);
  let flaws: Flaw[];
  if ('flaws' in parsed) {
    flaws = parsed.flaws;
  } else {
    const draft = interpret(parsed.trees, text);
    flaws = parsed.trees.flatMap((tree) => tree.flaws);
    if ('flaws' in draft) flaws = flaws.concat(draft.flaws);
    else if (flaws.length === 0) return draft;
  }
  return { flaws: flaws.sort((a, b) => a.offset - b.offset).slice(0, MAX_FAULTS + 1) };
}

export function applySchema<T>(
  [tree, second]: readonly YamlTree[],
  schema: z.ZodType<T>,
  noun: string,
): Draft<T> {
  if (tree === undefined) {
    return { flaws: [{ offset: 0, message: `the ${noun} is empty` }] };
  }
  if (second !== undefined) {
    return {
      flaws: [second.flawAt([], `a second document starts here; a ${noun} is one document`)],
    };
  }
  const result = schema.safeParse(tree.root);
  if (result.success) return { value: result.data };
  return {
    flaws: result.error.issues.map(({ path, message }) =>
      tree.flawAt(path, `${formatPath(path) || `the ${noun}`} ${message}`),
    ),
  };
}

function formatPath(path: readonly PropertyKey[]): string {
  const steps = path.map((step) => {
    if (typeof step !== 'string') return `[${String(step)}]`;
    return /^[\w-]{1,64}$/.test(step) ? `.${step}` : `.${quote(step)}`;
  });
  return steps.join('').replace(/^\./, '');
}

function toFaults(text: string, sortedFlaws: readonly Flaw[]): Fault[] {
  // A fault at the very end, such as an unclosed bracket, belongs to the last line with text on it.
  const lastOffset = text.trimEnd().length;
  let line = 1;
  let counted = 0;
  return sortedFlaws.map(({ offset, message }, index) => {
    for (; counted < Math.min(offset, lastOffset); counted++) if (text[counted] === '\n') line++;
    return { line, message: index < MAX_FAULTS ? message : 'more follow from here on' };
  });
}
