// Cuts a stream of text into JSON objects, however an export has laid them out: one to a line, joined with no
// line break, pretty-printed, after a time, or in an array of any size. A streaming JSON parser would be
// several times too slow, and would give up at the first line that is cut short.
import { parseJson } from '../../util/json.ts';

const MAX_RECORD_LENGTH = 16 * 1024 * 1024;
/** The keys under which exports list their entries. */
export const LIST_KEYS = ['items', 'events', 'logEvents', 'records', 'entries'];

const RECORD_START = /\{\s*(?:"|$)/g;
const LIST_START = new RegExp(`"(?:${LIST_KEYS.join('|')})"\\s*:\\s*\\[`, 'y');
/** What is left of an envelope between its entries. */
const FRAME = /^\s*(?:[[\]{},"]|$)/;
const [QUOTE, BACKSLASH, NEWLINE, OPEN, CLOSE] = Buffer.from('"\\\n{}');

export interface RecordListener {
  record(value: unknown): void;
  unusable(reason: string): void;
}

type Scanned = { readonly ends: 'record' | 'head' | 'cut'; readonly at: number } | undefined;

export class RecordSplitter {
  /** Of the record that is being told. */
  line = 1;
  private text = '';
  private isAtLineStart = true;
  private isDroppingLine = false;
  /** An unfinished record is scanned again only once it has doubled. */
  private wantedLength = 0;

  constructor(private readonly listener: RecordListener) {}

  push(more: string): void {
    this.text += more;
    if (this.text.length >= this.wantedLength) this.split(false);
  }

  end(): void {
    this.split(true);
  }

  private split(isLast: boolean): void {
    const text = isLast ? `${this.text}\n` : this.text;
    let at = 0;
    for (
      let next;
      at < text.length && (next = this.step(text, at, isLast)) !== undefined;
      at = next
    ) {
      for (
        let end = text.indexOf('\n', at);
        end >= 0 && end < next;
        end = end + 1 < next ? text.indexOf('\n', end + 1) : -1
      )
        this.line++;
      this.isAtLineStart = text.charCodeAt(next - 1) === NEWLINE;
    }
    this.text = text.slice(at);
    if (this.text.length > MAX_RECORD_LENGTH) {
      this.listener.unusable('longer than 16 MiB');
      [this.text, this.isDroppingLine] = ['', true];
    }
    this.wantedLength = Math.min(2 * this.text.length, MAX_RECORD_LENGTH);
  }

  /** Gives where to go on, or undefined if more text is needed. */
  private step(text: string, at: number, isLast: boolean): number | undefined {
    const lineEnd = text.indexOf('\n', at);
    if (this.isDroppingLine) {
      this.isDroppingLine = lineEnd < 0;
      return lineEnd < 0 ? text.length : lineEnd + 1;
    }
    const line = text.slice(at, lineEnd < 0 ? undefined : lineEnd + 1);
    RECORD_START.lastIndex = 0;
    const offset = RECORD_START.exec(line)?.index;
    if (offset === undefined) {
      if (lineEnd < 0) return undefined;
      if (this.isAtLineStart && !FRAME.test(line)) this.listener.unusable('plain text');
      return lineEnd + 1;
    }
    const isWholeLine = this.isAtLineStart && lineEnd >= 0 && line.trimEnd().endsWith('}');
    const whole = isWholeLine ? parseJson(line.slice(offset)) : undefined;
    if (whole !== undefined) {
      this.listener.record(whole);
      return lineEnd + 1;
    }

    const scanned =
      scan(text, at + offset) ?? (isLast ? { ends: 'cut', at: text.length } : undefined);
    if (scanned?.ends === 'cut') this.listener.unusable('cut short');
    if (scanned?.ends === 'record') {
      const value = parseJson(text.slice(at + offset, scanned.at));
      if (value === undefined) this.listener.unusable('not valid JSON');
      else this.listener.record(value);
    }
    return scanned?.at;
  }
}

/** Finds the end of the object at `start`, or the start of the entries if it is an envelope. */
function scan(text: string, start: number): Scanned {
  let depth = 0;
  for (let at = start; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === OPEN) depth++;
    else if (code === CLOSE && --depth === 0) return { ends: 'record', at: at + 1 };
    // Pretty-printing indents all that lies within an object.
    else if (code === NEWLINE && /^[^\s"}\]]/.test(text.charAt(at + 1)))
      return { ends: 'cut', at: at + 1 };
    else if (code === QUOTE) {
      LIST_START.lastIndex = at;
      if (depth === 1 && LIST_START.test(text)) return { ends: 'head', at: LIST_START.lastIndex };
      for (at++; at < text.length && text.charCodeAt(at) !== QUOTE; at++) {
        if (text.charCodeAt(at) === NEWLINE) return { ends: 'cut', at: at + 1 };
        if (text.charCodeAt(at) === BACKSLASH && text.charCodeAt(at + 1) !== NEWLINE) at++;
      }
    }
  }
  return undefined;
}
