import { existsSync, mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { UserError } from '../../src/util/errors.ts';
import { printable } from '../../src/util/printable.ts';
import type { Results } from '../run/results.ts';
import { renderHtml } from './html.ts';
import { summarize } from './summary.ts';
import { renderTable } from './table.ts';
import { judgeThresholds } from './verdict.ts';

const JSON_FILE = 'results.json';

/** The folder of one test's results. */
export class Output {
  private results: Results | undefined;

  /** Fails now, before any load, if the results could not be kept. */
  constructor(
    private readonly folder = join(
      'results',
      new Date().toISOString().slice(0, 19).replaceAll(':', ''),
    ),
  ) {
    if (existsSync(join(folder, JSON_FILE))) {
      throw new UserError(`${folder} holds earlier results; name another folder with --output.`);
    }
    try {
      mkdirSync(folder, { recursive: true });
    } catch (error) {
      const { code = '' } = error as NodeJS.ErrnoException;
      throw new UserError(`Cannot make ${folder} (${code}); name another folder with --output.`);
    }
  }

  /** Replaces the JSON in one step, so that it is whole whenever the harness is stopped. */
  save(results: Results): void {
    this.results = results;
    const scenarios = results.scenarios.map((one) => ({
      ...one,
      summary: summarize(one),
      thresholds: judgeThresholds(one),
    }));
    const path = join(this.folder, JSON_FILE);
    writeFileSync(`${path}.new`, `${JSON.stringify({ ...results, scenarios })}\n`);
    renameSync(`${path}.new`, path);
  }

  /** Prints the tables, and writes the report and its charts, for whatever was saved. */
  async report(): Promise<void> {
    if (!this.results) return;
    const measured = this.results.scenarios.filter(({ runs }) => runs.length > 0);
    for (const results of measured) {
      const verdicts = judgeThresholds(results).map(({ text }) => `${text}\n`);
      process.stdout.write(`\n${renderTable(results)}${verdicts.join('')}`);
    }

    // The chart library takes a while to load, and no other command needs it.
    const { chartsOf } = await import('./charts.ts');
    const sections = measured.map((results) => ({ ...results, charts: chartsOf(results) }));
    for (const { scenario, charts } of sections) {
      for (const { id, svg } of charts) {
        writeFileSync(join(this.folder, `${scenario.name}-${id}.svg`), svg);
      }
    }
    const path = join(this.folder, 'report.html');
    writeFileSync(path, renderHtml(this.results, sections));
    process.stdout.write(`\nReport: ${printable(path)} (beside it: ${JSON_FILE} and each chart)\n`);
  }
}
