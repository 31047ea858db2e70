/** Something wrong with a policy. */
export interface Fault {
  /** Counted from 1. Undefined when the fault is in the file as a whole. */
  readonly line: number | undefined;
  readonly message: string;
}

/** Something to say of the value at `path`. The message goes on from the path, as its subject. */
export interface Remark {
  readonly path: readonly PropertyKey[];
  readonly message: string;
}

/** How many are shown. */
export const MAX_FAULTS = 100;

/** One line, in the form that editors and CI systems link to the place. */
export function formatFault(source: string, { line, message }: Fault): string {
  return line === undefined ? `${source}: ${message}` : `${source}:${line}: ${message}`;
}

const UNPRINTABLE = /[\p{C}\p{Zl}\p{Zp}]|(?! )\p{Zs}/gu;
const MAX_QUOTED_LENGTH = 80;

/** Spells out what would be invisible on a terminal, or would control it. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (char) => `\\u{${(char.codePointAt(0) ?? 0).toString(16)}}`);
}

export function quote(text: string): string {
  const isLong = text.length > MAX_QUOTED_LENGTH;
  return `"${printable(isLong ? `${text.slice(0, MAX_QUOTED_LENGTH)}...` : text)}"`;
}
