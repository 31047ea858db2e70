export interface Finding {
  readonly level: 'ok' | 'skipped' | 'warning' | 'fault';
  readonly message: string;
  /** What to do about it. */
  readonly advice?: string;
}

export const ok = (message: string): Finding => ({ level: 'ok', message });

const withAdvice =
  (level: Finding['level']) =>
  (message: string, advice: string): Finding => ({ level, message, advice });
export const skipped = withAdvice('skipped');
export const warning = withAdvice('warning');
export const fault = withAdvice('fault');

const NAMED = 5;

/** Such as "a, b and 3 more". */
export function some(names: readonly string[], count = names.length): string {
  const named = names.slice(0, NAMED);
  return named.join(', ') + (count > named.length ? ` and ${count - named.length} more` : '');
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
