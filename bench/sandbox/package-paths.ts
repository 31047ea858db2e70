import { fileURLToPath } from 'node:url';

/** The package's root, whether this file runs from its source or from dist/. */
export const PACKAGE_URL = new URL(
  import.meta.url.endsWith('.ts') ? '../../' : '../../../',
  import.meta.url,
);

/** The path of a built file, such as `src/cli/main.js`. */
export function builtPath(file: string): string {
  return fileURLToPath(new URL(`dist/${file}`, PACKAGE_URL));
}
