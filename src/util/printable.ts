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
