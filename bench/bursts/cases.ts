export const CASES = [
  'requests',
  'watches',
  'unknown-tokens',
  'new-tokens',
  'initial-events',
] as const;
export type CaseName = (typeof CASES)[number];
