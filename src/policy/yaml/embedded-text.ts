import type { Scalar } from 'yaml';

const NON_BLANK = /\S/g;
// One match for each character of the value, but for white space and the escapes that stand for it.
const SINGLE_QUOTED_NON_BLANK = /''|\S/g;
const DOUBLE_QUOTED_TOKEN = /\\(?:x\w{2}|u\w{4}|U\w{8}|[^])|\S/g;
const BLANK_ESCAPE = /^\\[\stnvfr_LP]/;

/**
 * Maps offsets in a scalar's `value` to offsets in the YAML that holds it. Indentation, folding and
 * escapes change the white space, so the two are aligned by counting the characters that are not.
 */
export function offsetMapper(
  yaml: string,
  scalar: Scalar.Parsed,
  value: string,
): (offset: number) => number {
  const written = nonBlankOffsetsOfScalar(yaml, scalar);
  const read = Array.from(value.matchAll(NON_BLANK), (match) => match.index);
  return (offset) =>
    written[read.findIndex((nonBlankOffset) => nonBlankOffset >= offset)] ??
    written.at(-1) ??
    scalar.range[0];
}

function nonBlankOffsetsOfScalar(
  yaml: string,
  { type, range: [start, end] }: Scalar.Parsed,
): number[] {
  const offsetsOf = (pattern: RegExp, from: number, to: number): number[] =>
    Array.from(yaml.slice(from, to).matchAll(pattern)).flatMap((match) =>
      Array<number>(nonBlankIn(match[0])).fill(from + match.index),
    );
  if (type === 'QUOTE_DOUBLE') return offsetsOf(DOUBLE_QUOTED_TOKEN, start + 1, end - 1);
  if (type === 'QUOTE_SINGLE') return offsetsOf(SINGLE_QUOTED_NON_BLANK, start + 1, end - 1);
  return offsetsOf(NON_BLANK, type === 'PLAIN' ? start : yaml.indexOf('\n', start), end);
}

/** How many UTF-16 units that are not white space a token stands for. */
function nonBlankIn(token: string): number {
  if (BLANK_ESCAPE.test(token)) return 0;
  if (token.length <= 2) return 1;
  return String.fromCodePoint(parseInt(token.slice(2), 16)).trim().length;
}
