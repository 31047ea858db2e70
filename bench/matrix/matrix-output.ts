import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { printable } from '../../src/util/printable.ts';
import { Output } from '../report/output.ts';
import type { Discipline } from '../simulator/model/workers.ts';
import { fullNameOf } from './cell-names.ts';
import type { CellResult } from './checks.ts';
import type { TrialName } from './chosen-trials.ts';
import { drawHeatMap } from './heat-map.ts';
import { renderSummary } from './summary.ts';
import type { Precision } from './trials.ts';

const RESULTS_VERSION = 1;
const JSON_FILE = 'results.json';

export interface MatrixSettings {
  readonly clock: 'virtual' | 'live';
  readonly seed: number;
  readonly discipline: Discipline;
  readonly trials: readonly TrialName[];
  readonly precision: Precision;
}

/** The folder of one matrix's results. */
export class MatrixOutput {
  private readonly startedAt = new Date().toISOString();
  private readonly folder: string;
  private readonly results: CellResult[] = [];

  constructor(
    folder: string | undefined,
    private readonly settings: MatrixSettings,
    private readonly cellCount: number,
  ) {
    this.folder = folder ?? join('results', this.startedAt.slice(0, 19).replaceAll(':', ''));
    new Output(this.folder); // Makes the folder, or refuses it, as for `run`.
  }

  /** Replaces the JSON in one step, so that it is whole whenever the harness is stopped. */
  add(result: CellResult): void {
    const { startedAt, settings, results } = this;
    const complete = results.push(result) === this.cellCount;
    const cells = results.map((one) => ({ name: fullNameOf(one.cell), ...one }));
    const json = { version: RESULTS_VERSION, startedAt, complete, ...settings, cells };
    const path = join(this.folder, JSON_FILE);
    writeFileSync(`${path}.new`, `${JSON.stringify(json)}\n`);
    renameSync(`${path}.new`, path);
  }

  /** Prints the summary and draws the heat map, for whatever was added. */
  report(): void {
    if (this.results.length === 0) return;
    const { clock, discipline, seed } = this.settings;
    const how = clock === 'live' ? 'live' : 'on the virtual clock';
    const title = `Evenkeel against no proxy, ${how} (${discipline} workers, seed ${seed})`;
    const path = join(this.folder, 'matrix.svg');
    writeFileSync(path, drawHeatMap(this.results, title));
    process.stdout.write(`\n${renderSummary(this.results)}`);
    process.stdout.write(`Heat map: ${printable(path)} (beside it: ${JSON_FILE})\n`);
  }
}
