import { closeSync, openSync, readdirSync, readSync } from 'node:fs';
import { join, parse } from 'node:path';
import { fileURLToPath } from 'node:url';
import { closest } from 'fastest-levenshtein';
import { formatFault } from '../../src/policy/fault.ts';
import { MAX_DOCUMENT_BYTES, readDocument } from '../../src/policy/yaml/read-document.ts';
import { UserError } from '../../src/util/errors.ts';
import { PACKAGE_URL } from '../sandbox/package-paths.ts';
import type { Scenario } from './scenario.ts';
import { scenarioSchema } from './schema.ts';

const SHIPPED_FOLDER = fileURLToPath(new URL('bench/scenarios', PACKAGE_URL));

export function shippedScenarioNames(): string[] {
  return readdirSync(SHIPPED_FOLDER)
    .map((file) => parse(file).name)
    .sort();
}

/** Reads a shipped scenario by its name, or any other by its path. Its error has a line per fault. */
export function readScenario(nameOrPath: string): Scenario {
  const isShipped = shippedScenarioNames().includes(nameOrPath);
  const path = isShipped ? join(SHIPPED_FOLDER, `${nameOrPath}.yaml`) : nameOrPath;
  const reading = readDocument(readBytes(path), scenarioSchema, 'scenario');
  if ('value' in reading) return { name: parse(path).name, ...reading.value };
  throw new UserError(reading.faults.map((fault) => formatFault(path, fault)).join('\n'));
}

/** Stops just past the size limit, so that a huge or endless input is refused at once. */
function readBytes(path: string): Buffer {
  const bytes = Buffer.alloc(MAX_DOCUMENT_BYTES + 1);
  let file: number | undefined;
  try {
    file = openSync(path, 'r');
    for (let length = 0; ;) {
      const added = readSync(file, bytes, length, bytes.length - length, null);
      if (added === 0) return bytes.subarray(0, length);
      length += added;
    }
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code !== 'ENOENT') throw new UserError(`${path}: cannot read it (${message})`);
    const nearest = closest(parse(path).name, shippedScenarioNames());
    throw new UserError(
      `${path}: no such file or shipped scenario; the nearest shipped one is ${nearest}`,
    );
  } finally {
    if (file !== undefined) closeSync(file);
  }
}
