import { Composer, Lexer, Parser, type CST, type Document, type YAMLError } from 'yaml';
import { printable } from '../../util/printable.ts';
import { YamlTree, type Flaw } from './yaml-tree.ts';

const MAX_DEPTH = 64;
const MAX_DOCUMENTS = 1000;
/** One mistake in YAML sets off many errors, and the later ones mislead. */
const MAX_SYNTAX_FLAWS = 5;

/** A quarter more than a megabyte of the tersest real policy has. Each takes 500 bytes to parse. */
const MAX_TOKENS = 750_000;
const OPENING_LENGTH = 16 * 1024;
const ERRORS_OF_GARBAGE = 50;

/** Common mistakes, which the parser describes only by their effects. */
const MISTAKES: readonly (readonly [pattern: RegExp, advice: string])[] = [
  [/\0/, 'this is not a text file; save it as UTF-8'],
  [/^```/m, 'remove the Markdown code fence'],
  [/^(?:<{7}|>{7}) /m, 'resolve the merge conflict'],
  [/^ *\/[/*]/m, 'a comment starts with "#"'],
  [/^ *\t/m, 'indent with spaces, not tabs'],
  [/[ [,]\*(?=[\s,\]}])/, 'put quotes around a pattern that starts with "*"'],
];

export type ParsedYaml = { readonly trees: YamlTree[] } | { readonly flaws: Flaw[] };

/** Parses the documents in `text`. Empty ones, such as a trailing `---`, are left out. */
export function parseYaml(text: string): ParsedYaml {
  const quickFlaws = text.length > 4 * OPENING_LENGTH ? flawsAtAGlance(text) : undefined;
  if (quickFlaws) return { flaws: quickFlaws };
  const tokens = tokenize(text);
  if (!Array.isArray(tokens)) return { flaws: [tokens] };
  // The tokens are most of the memory, and are let go here.
  const documents = compose(tokens.splice(0), text.length);
  const errors = documents.flatMap((document) => document.errors);
  if (errors.length > 0) return { flaws: describeErrors(text, errors) };

  const trees = documents.map(({ contents }) => new YamlTree(contents));
  if (trees.some((tree) => !tree.isWhole)) return { flaws: trees.flatMap((tree) => tree.flaws) };
  return { trees: trees.filter((tree) => tree.root !== null) };
}

/** Refuses a large text that is plainly no policy, without the seconds that parsing all of it takes. */
function flawsAtAGlance(text: string): Flaw[] | undefined {
  const opening = tokenize(text.slice(0, OPENING_LENGTH));
  if (!Array.isArray(opening)) return [opening];
  // The cut causes errors of its own, but only a few.
  const errors = compose(opening, OPENING_LENGTH).flatMap((document) => document.errors);
  const earlyErrors = errors.filter(({ pos }) => pos[0] < OPENING_LENGTH / 2);
  if (earlyErrors.length >= ERRORS_OF_GARBAGE) return describeErrors(text, earlyErrors);

  const lexemes = new Lexer().lex(text);
  for (let count = 0; !lexemes.next().done; count++) {
    if (count > MAX_TOKENS)
      return [
        { offset: 0, message: `there are more than ${MAX_TOKENS} words and marks; shorten it` },
      ];
  }
  return undefined;
}

/** Runs the parser a step at a time: left alone, it overflows the stack on deep nesting. */
function tokenize(text: string): CST.Token[] | Flaw {
  const parser = new Parser();
  const tokens: CST.Token[] = [];
  let documents = 0;
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      tokens.push(token);
      if (token.type === 'error') return tokens;
      if (token.type === 'document') documents++;
    }
    const { offset, stack } = parser;
    if (stack.length > MAX_DEPTH) {
      return { offset, message: `nested more than ${MAX_DEPTH} levels deep` };
    }
    if (documents > MAX_DOCUMENTS) {
      return { offset, message: `there are more than ${MAX_DOCUMENTS} documents` };
    }
  }
  return [...tokens, ...parser.end()];
}

function compose(tokens: CST.Token[], endOffset: number): Document.Parsed[] {
  const composer = new Composer({ schema: 'failsafe', uniqueKeys: false });
  // It makes an Error for each mistake, and a million stack traces would take seconds.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return [...composer.compose(tokens, true, endOffset)];
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** At most one flaw for each line. */
function describeErrors(text: string, errors: YAMLError[]): Flaw[] {
  const flaws: Flaw[] = [];
  let lineEnd = -1;
  for (const { pos, message } of errors.sort((a, b) => a.pos[0] - b.pos[0])) {
    const [offset] = pos;
    if (flaws.length === MAX_SYNTAX_FLAWS) break;
    if (offset <= lineEnd) continue;
    const mistake = mistakeNear(text, offset);
    if (mistake) return [...flaws, mistake];
    flaws.push({ offset, message: `not valid YAML: ${printable(message.slice(0, 200))}` });
    lineEnd = endOfLine(text, offset);
  }
  return flaws;
}

function endOfLine(text: string, offset: number): number {
  const newlineAt = text.indexOf('\n', offset);
  return newlineAt < 0 ? text.length : newlineAt;
}

/** Looks from the line before an error to the line after it, as the parser may blame either. */
function mistakeNear(text: string, offset: number): Flaw | undefined {
  const lineStart = text.lastIndexOf('\n', offset - 1);
  const start = text.lastIndexOf('\n', lineStart - 1) + 1;
  const lines = text.slice(start, endOfLine(text, endOfLine(text, offset) + 1));
  for (const [pattern, advice] of MISTAKES) {
    const at = lines.search(pattern);
    if (at >= 0) return { offset: start + at, message: `not valid YAML: ${advice}` };
  }
  return undefined;
}
