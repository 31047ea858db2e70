import type { HeaderLines } from './exchange.ts';

const BLANK_LINE = Buffer.from('\r\n\r\n');
const EMPTY = Buffer.alloc(0);
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const VALUE = /^[\t -~\x80-\xff]*$/;
const LINES = /(?:[\w!#$%&'*+.^`|~-]+:[\t -~\x80-\xff]*\r\n)*\r\n$/y;
const LENGTH = /^\d{1,15}$/;
const [TAB, SPACE] = [0x09, 0x20];

/** What is wrong with a message. It never quotes the message, which may hold a credential. */
export class Http1Error extends Error {
  constructor(
    message: string,
    readonly code: 'malformed HTTP' | 'head too large' = 'malformed HTTP',
  ) {
    super(message);
  }
}

/** Finds the heads of HTTP/1.1 messages in bytes that arrive in any pieces. */
export class HeadReader {
  private held = EMPTY;
  private heldBytes = 0;

  constructor(private readonly maxBytes: number) {}

  get isMidway(): boolean {
    return this.heldBytes > 0;
  }

  /**
   * Takes bytes from `start` on, and keeps no reference to them. Gives the head once it is whole,
   * one character for each byte, and where it ends in `bytes`.
   */
  read(bytes: Buffer, start: number): { text: string; end: number } | undefined {
    const end = this.isMidway ? -1 : endOfHead(bytes, start);
    if (end < 0) return this.hold(bytes.subarray(start), start);
    this.checkSize(end - start);
    return { text: bytes.toString('latin1', start, end), end };
  }

  private hold(piece: Buffer, start: number): { text: string; end: number } | undefined {
    const earlierBytes = this.heldBytes;
    this.heldBytes += piece.length;
    if (this.heldBytes > this.held.length) {
      this.held = Buffer.concat([this.held], Math.max(this.heldBytes, 2 * earlierBytes));
    }
    piece.copy(this.held, earlierBytes);
    const held = this.held.subarray(0, this.heldBytes);
    const searchFrom = Math.max(0, earlierBytes - BLANK_LINE.length);
    const end = endOfHead(held, searchFrom);
    this.checkSize(end < 0 ? held.length : end);
    if (end < 0) {
      if (held.includes('\n\n', searchFrom)) throw new Http1Error('its lines must end in CRLF');
      return undefined;
    }
    this.held = EMPTY;
    this.heldBytes = 0;
    return { text: held.toString('latin1', 0, end), end: start + end - earlierBytes };
  }

  private checkSize(headBytes: number): void {
    if (headBytes > this.maxBytes) throw new Http1Error('its head is too large', 'head too large');
  }
}

function endOfHead(bytes: Buffer, start: number): number {
  const at = bytes.indexOf(BLANK_LINE, start);
  return at < 0 ? -1 : at + BLANK_LINE.length;
}

/** The header lines of a head, which begin at `start`. Folded lines and bare line ends are refused. */
export function parseLines(head: string, start: number): HeaderLines {
  LINES.lastIndex = start;
  if (!LINES.test(head)) throw new Http1Error('a header line is malformed');
  const lines: HeaderLines = [];
  for (let at = start; at < head.length - 2;) {
    const colon = head.indexOf(':', at);
    const lineEnd = head.indexOf('\r', colon);
    let from = colon + 1;
    let to = lineEnd;
    while (isBlank(head.charCodeAt(from))) from++;
    while (to > from && isBlank(head.charCodeAt(to - 1))) to--;
    lines.push(head.slice(at, colon), head.slice(from, to));
    at = lineEnd + 2;
  }
  return lines;
}

function isBlank(code: number): boolean {
  return code === SPACE || code === TAB;
}

/** Refuses a name or value that could pass for more than one line. */
export function formatLines(lines: readonly string[]): string {
  let text = '';
  for (let i = 0; i < lines.length; i += 2) {
    const name = lines[i] ?? '';
    const value = lines[i + 1] ?? '';
    if (!isToken(name) || !VALUE.test(value)) throw new Http1Error('a header line is malformed');
    text += `${name}: ${value}\r\n`;
  }
  return text;
}

export function isToken(text: string): boolean {
  return TOKEN.test(text);
}

/** All lines of that name, joined by commas. `name` is lower case. */
export function valueOf(lines: readonly string[], name: string): string | undefined {
  let joined: string | undefined;
  for (let i = 0; i < lines.length; i += 2) {
    const candidate = lines[i] ?? '';
    if (candidate.length !== name.length || candidate.toLowerCase() !== name) continue;
    const value = lines[i + 1] ?? '';
    joined = joined === undefined ? value : `${joined},${value}`;
  }
  return joined;
}

/** Whether the `Connection` lines name `option`, which is lower case. */
export function hasOption(lines: readonly string[], option: string): boolean {
  const options = valueOf(lines, 'connection')?.toLowerCase();
  if (!options?.includes(option)) return false;
  return options.split(',').some((each) => each.trim() === option);
}

/** How the head says that its body ends, if it does. Anything open to two readings is refused. */
export function framingOf(lines: readonly string[]): number | 'chunked' | undefined {
  const length = valueOf(lines, 'content-length');
  const encoding = valueOf(lines, 'transfer-encoding');
  if (encoding !== undefined) {
    if (length !== undefined) throw new Http1Error('it has both a length and chunks');
    if (encoding.toLowerCase() === 'chunked') return 'chunked';
    throw new Http1Error('its Transfer-Encoding is not "chunked"');
  }
  if (length === undefined) return undefined;
  if (LENGTH.test(length)) return Number(length);
  throw new Http1Error('its Content-Length is not one number');
}

export function responseHasBody(method: string, status: number): boolean {
  return method !== 'HEAD' && status !== 204 && status !== 304;
}
