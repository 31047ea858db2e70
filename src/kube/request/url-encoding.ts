// Go's reading of a URL. WHATWG `URL` and `URLSearchParams` differ from it in ways that would let a
// caller show the proxy one request and the API server another.

const NEEDS_DECODING = /[%\x80-\xff]/;
const BAD_ESCAPE = /%(?![0-9a-f]{2})/i;
const ESCAPE = /%([0-9a-f]{2})/gi;
const NOT_ASCII = /[\x80-\xff]/;

/** `raw` holds one byte in each character. Undefined if an escape is malformed. */
export function percentDecode(raw: string): string | undefined {
  if (!NEEDS_DECODING.test(raw)) return raw;
  if (BAD_ESCAPE.test(raw)) return undefined;
  const bytes = raw.replace(ESCAPE, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
  return NOT_ASCII.test(bytes) ? Buffer.from(bytes, 'latin1').toString('utf8') : bytes;
}

/** The first value of each parameter, which is the one that the API server uses. */
export type Query = ReadonlyMap<string, string>;

/** Past this, some builds of the server drop the whole query and others keep it. */
export const MAX_QUERY_PARAMETERS = 10_000;

/** Undefined if the query has too many parameters to know how the server will read it. */
export function parseQuery(raw: string): Query | undefined {
  const pairs = raw.split('&', MAX_QUERY_PARAMETERS + 1);
  if (pairs.length > MAX_QUERY_PARAMETERS) return undefined;

  const query = new Map<string, string>();
  for (const pair of pairs) {
    // Go silently drops a pair that has a semicolon or a malformed escape.
    if (pair.includes(';')) continue;
    const equalsAt = pair.indexOf('=');
    const key = decodeComponent(equalsAt < 0 ? pair : pair.slice(0, equalsAt));
    if (key === undefined || query.has(key)) continue;
    const value = equalsAt < 0 ? '' : decodeComponent(pair.slice(equalsAt + 1));
    if (value !== undefined) query.set(key, value);
  }
  return query;
}

function decodeComponent(raw: string): string | undefined {
  return percentDecode(raw.includes('+') ? raw.replaceAll('+', ' ') : raw);
}

// With `u`, the long s folds to s, as it does in Go's `EqualFold`.
const FALSE_WHEN_FOLDED = /^(?:0|false)$/iu;

/** To Kubernetes any value but `0` and `false` is true, even an empty one. Undefined if it is absent. */
export function booleanOf(
  query: Query,
  name: string,
  meansFalse = FALSE_WHEN_FOLDED,
): boolean | undefined {
  const value = query.get(name);
  return value === undefined ? undefined : !meansFalse.test(value);
}
