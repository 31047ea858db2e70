/** A pattern's literal pieces: the text before, between and after its stars. */
export type Pieces = readonly string[];

/** In a pattern `*` stands for any text, even none. No other character is special. */
export function piecesOf(pattern: string): Pieces {
  return pattern.split(/\*+/);
}

/** Takes each inner piece at its first place, which is never wrong, so there is no backtracking. */
export function matchesPieces(pieces: Pieces, text: string): boolean {
  const first = pieces[0] ?? '';
  if (pieces.length === 1) return text === first;
  const last = pieces.at(-1) ?? '';
  if (!text.startsWith(first) || !text.endsWith(last)) return false;
  let from = first.length;
  for (let index = 1; index < pieces.length - 1; index++) {
    const piece = pieces[index] ?? '';
    const at = text.indexOf(piece, from);
    if (at < 0) return false;
    from = at + piece.length;
  }
  return from <= text.length - last.length;
}
