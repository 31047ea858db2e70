import { matchesPieces, piecesOf, type Pieces } from '../../policy/pattern.ts';

interface Entry<T> {
  readonly pieces: Pieces;
  readonly value: T;
}

type Position = 'start' | 'inside' | 'end';

/** Entries filed under one of their pieces, by the piece's length and then its text. */
type Buckets<T> = Map<number, Map<string, Entry<T>[]>>;

/**
 * Finds the patterns that match a text, in which `*` stands for any text, without trying them all:
 * each is filed under its least used literal piece, and is tried only on texts that have that piece.
 */
export class PatternIndex<T> {
  // Made when needed, as each tenant with sub-tenants has indexes of its own, most of them empty.
  private exact: Map<string, T[]> | undefined;
  private buckets: Record<Position, Buckets<T>> | undefined;

  add(pattern: string, value: T): void {
    if (!pattern.includes('*')) {
      append((this.exact ??= new Map<string, T[]>()), pattern, value);
      return;
    }
    this.buckets ??= { start: new Map(), inside: new Map(), end: new Map() };
    const buckets: Record<Position, Buckets<T>> = this.buckets;
    const pieces = piecesOf(pattern);
    let best = { buckets: buckets.start, piece: '', uses: Infinity };
    pieces.forEach((piece, index) => {
      const place = index === 0 ? 'start' : index === pieces.length - 1 ? 'end' : 'inside';
      const uses = buckets[place].get(piece.length)?.get(piece)?.length ?? 0;
      // Every text has the empty piece, so it tells nothing.
      if (piece !== '' && uses < best.uses) best = { buckets: buckets[place], piece, uses };
    });
    const bucket = best.buckets.get(best.piece.length) ?? new Map<string, Entry<T>[]>();
    best.buckets.set(best.piece.length, bucket);
    append(bucket, best.piece, { pieces, value });
  }

  /** Adds to `found` the value of each pattern without a star that equals `text`. */
  collectExact(text: string, found: Set<T>): void {
    this.exact?.get(text)?.forEach((value) => found.add(value));
  }

  /** Adds to `found` the value of each pattern that matches `text`. */
  collect(text: string, found: Set<T>): void {
    this.collectExact(text, found);
    if (this.buckets === undefined) return;
    const tryAll = (entries: readonly Entry<T>[] | undefined): void =>
      entries?.forEach(({ pieces, value }) => {
        if (!found.has(value) && matchesPieces(pieces, text)) found.add(value);
      });

    for (const [length, bucket] of this.buckets.start) tryAll(bucket.get(text.slice(0, length)));
    for (const [length, bucket] of this.buckets.end) tryAll(bucket.get(text.slice(-length)));
    for (const [length, bucket] of this.buckets.inside) {
      const candidates = new Set<Entry<T>[] | undefined>();
      for (let at = 0; at + length <= text.length; at++)
        candidates.add(bucket.get(text.slice(at, at + length)));
      candidates.forEach(tryAll);
    }
  }
}

export function append<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  const list = lists.get(key);
  if (list === undefined) lists.set(key, [item]);
  else list.push(item);
}
