/** Something wrong with a policy. */
export interface Fault {
  /** Counted from 1. Undefined when the fault is in the file as a whole. */
  readonly line: number | undefined;
  readonly message: string;
}

/** Something to say of the value at `path`. The message goes on from the path, as its subject. */
export interface Remark {
  readonly path: readonly PropertyKey[];
  readonly message: string;
}

/** How many are shown. */
export const MAX_FAULTS = 100;

/** One line, in the form that editors and CI systems link to the place. */
export function formatFault(source: string, { line, message }: Fault): string {
  return line === undefined ? `${source}: ${message}` : `${source}:${line}: ${message}`;
}
