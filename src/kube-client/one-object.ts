import type { Collection, Stored } from './reflector.ts';

/** The object at this path, as a collection. `seen` gets undefined if there is none. */
export function oneObject<T extends Stored>(
  description: string,
  path: string,
  seen: (object: T | undefined) => void,
): Collection<T> {
  const nameAt = path.lastIndexOf('/') + 1;
  return {
    description,
    path: path.slice(0, nameAt - 1),
    fieldSelector: `metadata.name=${path.slice(nameAt)}`,
    listed: ([object]) => seen(object),
    changed: seen,
    deleted: () => seen(undefined),
  };
}
