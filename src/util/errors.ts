/** A fault that whoever runs the program can fix. Its message is one line that says how. */
export class UserError extends Error {}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** Such as `ECONNRESET`. */
export function codeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException).code ?? '';
}

/** For an error that another event reports too. */
export function ignore(): void {
  // Node throws an 'error' event that has no listener.
}
