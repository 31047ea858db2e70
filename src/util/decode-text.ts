/**
 * Decodes a file as editors and shells save it: UTF-8, or UTF-16 in either byte order, with or without
 * a byte order mark. Bytes that make no sense become U+FFFD.
 */
export function decodeText(bytes: Uint8Array): string {
  const [first, second] = bytes;
  const isBigEndian = (first === 0xfe && second === 0xff) || (first === 0 && second !== 0);
  const isLittleEndian = (first === 0xff && second === 0xfe) || (first !== 0 && second === 0);
  if (isBigEndian) return new TextDecoder('utf-16be').decode(bytes);
  return new TextDecoder(isLittleEndian ? 'utf-16le' : 'utf-8').decode(bytes);
}
