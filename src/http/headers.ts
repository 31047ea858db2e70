/** Header lines in order, as name, value, name, value. Each character stands for one byte. */
export type HeaderLines = string[];

/** The first line of that name, which is the one that the API server reads. `name` is lower case. */
export function firstHeader(lines: readonly string[], name: string): string | undefined {
  for (let i = 0; i < lines.length; i += 2) {
    if (lines[i]?.length === name.length && lines[i]?.toLowerCase() === name) return lines[i + 1];
  }
  return undefined;
}

export function* headerLines(lines: readonly string[]): Generator<[name: string, value: string]> {
  for (let i = 0; i < lines.length; i += 2) yield [lines[i] ?? '', lines[i + 1] ?? ''];
}

/** The form that `node:http2` takes. A repeated name keeps its lines, in order. */
export function headerRecord(lines: readonly string[]): Record<string, string | string[]> {
  const record = Object.create(null) as Record<string, string | string[]>;
  for (let i = 0; i < lines.length; i += 2) {
    const name = (lines[i] ?? '').toLowerCase();
    const value = lines[i + 1] ?? '';
    const earlier = record[name];
    if (earlier === undefined) record[name] = value;
    else if (typeof earlier === 'string') record[name] = [earlier, value];
    else earlier.push(value);
  }
  return record;
}
