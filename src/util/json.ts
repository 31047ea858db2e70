const BEYOND_ASCII = /[\u007f-\uffff]/g;
const TERMINAL_CONTROLS = /[\u007f-\u009f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

const escaped = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Plain JSON keeps C1 controls and direction marks as they are, and a terminal would obey them. */
export function asciiJson(value: object, indent?: number): string {
  return JSON.stringify(value, undefined, indent).replace(BEYOND_ASCII, escaped);
}

/** For JSON that people read, whose letters stay as they are. */
export function withControlsEscaped(json: string): string {
  return json.replace(TERMINAL_CONTROLS, escaped);
}

/** Undefined if the text is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
