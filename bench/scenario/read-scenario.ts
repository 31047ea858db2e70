import { readdirSync, readFileSync } from 'node:fs';
import { join, parse } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parse as parseYaml } from 'yaml';
import { OperatorError } from '../../src/kube/operator-error.ts';
import { PACKAGE_URL } from '../sandbox/package-paths.ts';
import type { Scenario } from './scenario.ts';
import { scenarioSchema } from './schema.ts';

const SHIPPED_FOLDER = fileURLToPath(new URL('bench/scenarios', PACKAGE_URL));

export function shippedScenarioNames(): string[] {
  return readdirSync(SHIPPED_FOLDER)
    .map((file) => parse(file).name)
    .sort();
}

/** Reads a shipped scenario by its name, or any other by its path. */
export function readScenario(nameOrPath: string): Scenario {
  const shipped = shippedScenarioNames().includes(nameOrPath);
  const path = shipped ? join(SHIPPED_FOLDER, `${nameOrPath}.yaml`) : nameOrPath;
  const parsed = scenarioSchema.safeParse(
    parseYaml(readFileSync(path, 'utf8'), { schema: 'failsafe' }),
  );
  if (!parsed.success) throw new OperatorError(parsed.error.message);
  return { name: parse(path).name, ...parsed.data };
}
