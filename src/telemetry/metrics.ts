import { setImmediate as nextTurn } from 'node:timers/promises';
import { Counter, Gauge, type Registry } from 'prom-client';

const HELP_AND_TYPE = /^(?:#.*\n)+/;

type Value = number | boolean;

/** Adds a metric that is read from its source at each scrape. With a `label`, it has a series for each pair. */
export function addMetric(
  registry: Registry,
  shortName: string,
  help: string,
  read: () => Value | Iterable<readonly [labelValue: string, value: Value]>,
  label?: string,
): void {
  const collect = (): void => {
    const values = read();
    metric.reset();
    // `inc` takes NaN for no argument.
    if (Number.isNaN(values) && metric instanceof Gauge) metric.set(NaN);
    else if (typeof values !== 'object') metric.inc(Number(values));
    else for (const [name, value] of values) metric.inc({ [label ?? '']: name }, Number(value));
  };
  const labelNames = label === undefined ? [] : [label];
  const config = {
    name: `evenkeel_${shortName}`,
    help,
    labelNames,
    registers: [registry],
    collect,
  };
  const metric = shortName.endsWith('_total') ? new Counter(config) : new Gauge(config);
}

/** The text of registries that may each hold some series of the same metric. Requests pass between them. */
export async function scrape(registries: readonly Registry[]): Promise<Buffer> {
  const parts: Buffer[] = [];
  const names = registries.flatMap((each) => each.getMetricsAsArray().map(({ name }) => name));
  for (const name of new Set(names)) {
    for (const [index, registry] of registries
      .filter((each) => each.getSingleMetric(name))
      .entries()) {
      const text = `${await registry.getSingleMetricAsString(name)}\n`;
      parts.push(Buffer.from(index === 0 ? text : text.replace(HELP_AND_TYPE, '')));
      await nextTurn();
    }
  }
  return Buffer.concat(parts);
}
