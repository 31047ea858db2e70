const BEYOND_ASCII = /[\u007f-\uffff]/g;

const escaped = (char: string): string => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Plain JSON keeps C1 controls and direction marks as they are, and a terminal would obey them. */
export function asciiJson(value: object, indent?: number): string {
  return JSON.stringify(value, undefined, indent).replace(BEYOND_ASCII, escaped);
}
