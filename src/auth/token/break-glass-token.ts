import { hash, timingSafeEqual } from 'node:crypto';
import type { Log } from '../../telemetry/log.ts';
import { messageOf, UserError } from '../../util/errors.ts';
import { followFiles, readText } from '../../util/files.ts';

const FLAG = '--operator-token-file';
const ADVISED_LENGTH = 16;

const digestOf = (token: string): Buffer => hash('sha256', token, 'buffer');

/** Its errors never quote the file. */
export function readBreakGlassToken(path: string): string {
  const token = readText(path, FLAG).trim();
  if (/^[!-~]+$/.test(token)) return token;
  const fault = token === '' ? 'is empty' : 'holds more than one word of printable ASCII';
  throw new UserError(`${FLAG} ${path} ${fault}; make a token with "openssl rand -hex 32"`);
}

/** The token that opens the operator's routes without the API server. It follows its file. */
export class BreakGlassToken {
  #digest: Buffer | undefined;

  constructor(path: string, log: Log) {
    const token = readBreakGlassToken(path);
    if (token.length < ADVISED_LENGTH) {
      log.warn(`the token in ${path} is short enough to guess; use "openssl rand -hex 32"`);
    }
    this.#digest = digestOf(token);
    const reload = (): void => {
      try {
        this.#digest = digestOf(readBreakGlassToken(path));
      } catch (error) {
        // Emptying or removing the file is how one takes the token back.
        this.#digest = undefined;
        log.warn(`${messageOf(error)} (no operator token is accepted now)`);
      }
    };
    followFiles(() => [path], reload, log);
  }

  is(token: string): boolean {
    return this.#digest !== undefined && timingSafeEqual(this.#digest, digestOf(token));
  }
}
