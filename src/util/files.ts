import { readFileSync, statSync, type Stats } from 'node:fs';
import { decodeText } from './decode-text.ts';
import { codeOf, messageOf, UserError } from './errors.ts';

const POLL_MS = 500;

const CAUSE_BY_CODE: Readonly<Record<string, string>> = {
  ENOENT: 'there is no such file',
  EACCES: 'permission is denied',
  EISDIR: 'it is a folder',
};

export function readText(path: string, what: string): string {
  try {
    return decodeText(readFileSync(path));
  } catch (error) {
    const cause = CAUSE_BY_CODE[codeOf(error)] ?? messageOf(error);
    throw new UserError(`cannot read ${what} ${path}: ${cause}`);
  }
}

/**
 * Calls `reload` once the files have changed and then stood still for a poll, so that a writer can
 * finish. Polling by path follows the symlink swaps of mounted Secrets. A `reload` that throws is
 * logged once and tried again, as its cause may pass. Returns the function that stops following.
 */
export function followFiles(
  paths: () => readonly string[],
  reload: () => void,
  log: { error(message: string): void },
): () => void {
  // A pipe, as from `<(command)`, can be read only once.
  if (paths().some((path) => statOf(path)?.isFile() === false)) return () => undefined;
  return followChanges(() => stampOf(paths()), reload, log, POLL_MS);
}

/** The same for any source, whose `stamp` changes when it does. */
export function followChanges(
  stamp: () => string,
  reload: () => void,
  log: { error(message: string): void },
  pollMs: number,
): () => void {
  let seen = stamp();
  // The first poll reloads too: a file may have changed since the caller read it.
  let loaded: string | undefined;
  let reported: string | undefined;
  const timer = setInterval(() => {
    const previous = seen;
    seen = stamp();
    if (seen !== previous || seen === loaded) return;
    try {
      reload();
      loaded = seen;
    } catch (error) {
      if (reported !== seen) log.error(`${messageOf(error)} (the last good one stays in use)`);
      reported = seen;
    }
  }, pollMs).unref();
  return () => clearInterval(timer);
}

function stampOf(paths: readonly string[]): string {
  return JSON.stringify(paths.map(statOf).map((file) => [file?.ino, file?.size, file?.ctimeMs]));
}

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}
