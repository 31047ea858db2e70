import { Presets, SingleBar } from 'cli-progress';
import { printable } from '../../src/util/printable.ts';
import { outlastsRun } from '../report/fleet-figures.ts';
import { formatNumber } from '../report/format.ts';
import { loadsOf, type Scenario } from '../scenario/scenario.ts';
import type { Run } from './results.ts';

/** On standard error: a bar for the run in hand if that is a terminal, and a line for each one done. */
export class Progress {
  private readonly bar = new SingleBar(
    { format: '{bar} {label}', barsize: 20, clearOnComplete: true, linewrap: true, fps: 4 },
    Presets.shades_classic,
  );
  private label = '';

  say(line: string): void {
    process.stderr.write(`${printable(line)}\n`);
  }

  begin(label: string): void {
    this.label = label;
    this.bar.start(1, 0, { label: printable(label) });
  }

  update(fraction: number): void {
    this.bar.update(fraction);
  }

  end(scenario: Scenario, run: Run): void {
    this.stop();
    const parts = loadsOf(scenario).flatMap(({ name, quiet }) => {
      const load = run.loads[name];
      if (!load) return [];
      const failures = load.firstFailure ? ` (${load.failed} failed: ${load.firstFailure})` : '';
      if (load.informers) {
        const { relists, firstRelistCause: cause } = load.informers;
        return `${name} ${load.openWatches} open, ${relists} relists${cause ? ` (${cause})` : ''}`;
      }
      if (load.openWatches > 0) return `${name} ${load.openWatches} open${failures}`;
      if (!quiet || !load.latencyMs) return `${name} ${formatNumber(load.perSecond)}/s${failures}`;
      const bound = load.unfinished > 0 ? '≥' : '';
      return `${name} p99 ${bound}${formatNumber(load.latencyMs.p99)} ms${failures}`;
    });
    this.say(`${this.label}: ${parts.join(', ')}`);
    if (outlastsRun(scenario, run)) this.say('The fault outlasted the run; raise the duration.');
  }

  stop(): void {
    this.bar.stop();
  }
}
