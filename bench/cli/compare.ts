import type { Output } from '../report/output.ts';
import { Comparison, type ComparisonOptions } from '../run/comparison.ts';
import type { Results } from '../run/results.ts';
import type { Testbed } from '../testbed/testbed.ts';

/** Runs a comparison, and reports what was measured even if it ends early. */
export async function compareAndReport(
  testbed: Testbed,
  output: Output,
  options: Omit<ComparisonOptions, 'onResults'>,
): Promise<Results> {
  const comparison = new Comparison(testbed, {
    ...options,
    onResults: (results) => output.save(results),
  });
  try {
    return await comparison.run();
  } finally {
    await comparison.close();
    await output.report();
  }
}
