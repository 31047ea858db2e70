import { setImmediate as nextTurn } from 'node:timers/promises';
import { Registry, type Metric } from 'prom-client';

const SAMPLES_PER_SLICE = 2000;
const HELP_AND_TYPE = /^(?:#.*\n)+/;

interface ParseResult {
  readonly name: string;
  readonly values: Iterable<unknown>;
}

/**
 * The text of `registry.metrics()`, in parts. Requests pass between the slices, as 10,000 tenants
 * have over 400,000 series.
 */
export async function scrape(registry: Registry): Promise<Buffer[]> {
  const parts: Buffer[] = [];
  let samplesThisTurn = 0;
  for (const metric of registry.getMetricsAsArray() as unknown as { get(): ParseResult }[]) {
    const reading = metric.get();
    let isFirst = true;
    for (const values of slicesOf(reading.values)) {
      const text = await textOf({ ...reading, values });
      parts.push(Buffer.from(isFirst ? text : text.replace(HELP_AND_TYPE, '')));
      isFirst = false;
      samplesThisTurn += values.length;
      if (samplesThisTurn < SAMPLES_PER_SLICE) continue;
      samplesThisTurn = 0;
      await nextTurn();
    }
  }
  return parts;
}

/** At least one, so that a metric without samples is still announced. */
function* slicesOf<T>(items: Iterable<T>): Generator<T[]> {
  let slice: T[] = [];
  for (const item of items) {
    if (slice.length === SAMPLES_PER_SLICE) {
      yield slice;
      slice = [];
    }
    slice.push(item);
  }
  yield slice;
}

function textOf(reading: ParseResult): Promise<string> {
  const registry = new Registry();
  registry.registerMetric({ name: reading.name, get: () => reading } as unknown as Metric);
  return registry.metrics();
}
