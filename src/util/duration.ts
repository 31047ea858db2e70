const MS_PER_UNIT: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3, // the micro sign
  μs: 1e-3, // the Greek letter
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
};
const TERM = /(\d+(?:\.\d*)?|\.\d+)([^\d.]+)/y;
const LONGEST_MS = 2 ** 63 / 1e6;

/** Reads a duration as Go writes it, such as `1m30s`. Undefined if Go would refuse it. */
export function parseDurationMs(text: string): number | undefined {
  const sign = text.startsWith('-') ? -1 : 1;
  const terms = sign < 0 || text.startsWith('+') ? text.slice(1) : text;
  if (terms === '0') return 0;

  let totalMs = 0;
  TERM.lastIndex = 0;
  do {
    const [, amount, unit = ''] = TERM.exec(terms) ?? [];
    if (!Object.hasOwn(MS_PER_UNIT, unit)) return undefined;
    totalMs += Number(amount) * (MS_PER_UNIT[unit] ?? 0);
  } while (TERM.lastIndex < terms.length);
  return totalMs < LONGEST_MS ? sign * totalMs : undefined;
}
