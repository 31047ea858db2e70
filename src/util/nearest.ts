import { closest } from 'fastest-levenshtein';
import { quote } from './printable.ts';

const MAX_LENGTH = 256;

/** The end of a message about a name that matches nothing. Empty if there are no others. */
export function nearestTo(name: string, others: Iterable<string>): string {
  const candidates = [...new Set(others)].filter((other) => other !== '');
  return candidates.length === 0
    ? ''
    : `; the nearest is ${quote(closest(name.slice(0, MAX_LENGTH), candidates))}`;
}
