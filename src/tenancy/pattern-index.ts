/** A pattern's literal pieces: the text before, between and after its stars. */
type Pieces = readonly string[];

interface Entry<T> {
  readonly pieces: Pieces;
  readonly value: T;
}

type Position = 'start' | 'inside' | 'end';

/** Entries filed under one of their pieces, by the piece's length and then its text. */
type Shelves<T> = Map<number, Map<string, Entry<T>[]>>;

/**
 * Finds the patterns that match a text, in which `*` stands for any text, without trying them all:
 * each is filed under its rarest literal piece, and is tried only on texts that have that piece.
 */
export class PatternIndex<T> {
  readonly #exact = new Map<string, T[]>();
  readonly #shelves: Record<Position, Shelves<T>> = {
    start: new Map(),
    inside: new Map(),
    end: new Map(),
  };

  constructor(patterns: readonly (readonly [pattern: string, value: T])[]) {
    const entries: Entry<T>[] = [];
    const uses = new Map<string, number>();
    for (const [pattern, value] of patterns) {
      if (!pattern.includes('*')) {
        append(this.#exact, pattern, value);
        continue;
      }
      const pieces = pattern.split(/\*+/);
      entries.push({ pieces, value });
      for (const piece of pieces) uses.set(piece, (uses.get(piece) ?? 0) + 1);
    }
    // Every text has the empty piece, so it tells nothing.
    uses.set('', Infinity);
    for (const entry of entries) this.#file(entry, uses);
  }

  /** Adds to `found` the value of each pattern without a star that equals `text`. */
  collectExact(text: string, found: Set<T>): void {
    this.#exact.get(text)?.forEach((value) => found.add(value));
  }

  /** Adds to `found` the value of each pattern that matches `text`. */
  collect(text: string, found: Set<T>): void {
    this.collectExact(text, found);
    const tryAll = (entries: readonly Entry<T>[] | undefined): void =>
      entries?.forEach(({ pieces, value }) => {
        if (matches(pieces, text)) found.add(value);
      });

    for (const [length, shelf] of this.#shelves.start) tryAll(shelf.get(text.slice(0, length)));
    for (const [length, shelf] of this.#shelves.end) tryAll(shelf.get(text.slice(-length)));
    for (const [length, shelf] of this.#shelves.inside) {
      const candidates = new Set<Entry<T>[] | undefined>();
      for (let at = 0; at + length <= text.length; at++)
        candidates.add(shelf.get(text.slice(at, at + length)));
      candidates.forEach(tryAll);
    }
  }

  #file(entry: Entry<T>, uses: ReadonlyMap<string, number>): void {
    const { pieces } = entry;
    const rarest = pieces.reduce((best, piece) =>
      (uses.get(piece) ?? 0) < (uses.get(best) ?? 0) ? piece : best,
    );
    let position: Position = 'inside';
    if (rarest === pieces[0]) position = 'start';
    else if (rarest === pieces.at(-1)) position = 'end';

    const shelves = this.#shelves[position];
    const shelf = shelves.get(rarest.length) ?? new Map<string, Entry<T>[]>();
    shelves.set(rarest.length, shelf);
    append(shelf, rarest, entry);
  }
}

/** Takes each inner piece at its first place, which is never wrong, so there is no backtracking. */
function matches(pieces: Pieces, text: string): boolean {
  const first = pieces[0] ?? '';
  const last = pieces.at(-1) ?? '';
  if (!text.startsWith(first) || !text.endsWith(last)) return false;
  let from = first.length;
  for (const piece of pieces.slice(1, -1)) {
    const at = text.indexOf(piece, from);
    if (at < 0) return false;
    from = at + piece.length;
  }
  return from <= text.length - last.length;
}

export function append<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  const list = lists.get(key);
  if (list === undefined) lists.set(key, [item]);
  else list.push(item);
}
