import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const ROOT = new URL('../../', import.meta.url);
const { bin } = JSON.parse(readFileSync(new URL('package.json', ROOT), 'utf8'));

export const packagePath = (path) => fileURLToPath(new URL(path, ROOT));

/** Finds the executable as npm does, so that its name is tested too. Gives what it prints. */
export async function run(executable, ...args) {
  const path = packagePath(bin[executable]);
  return (await promisify(execFile)(process.execPath, [path, ...args])).stdout;
}

const entriesUnder = (heading, help) =>
  help
    .split('\n\n')
    .filter((section) => heading.test(section))
    .flatMap((section) => section.split(/\n {2}(?=\S)/).slice(1));

/** Each spelling, with whether it takes a value, and the values that it names. */
function flagsOf(entry) {
  const [usage] = entry.split(/ {2}|\n/);
  const value = usage.includes('<') ? ' VALUE' : '';
  const names = usage.match(/(?<=^| )--?[\w-]+/g);
  const choices = /\(choices:([^)]*)/.exec(entry)?.[1].match(/(?<=")\w+(?=")/g) ?? [];
  return [
    ...names.map((name) => name + value),
    ...new Set(choices.map((choice) => `${names.at(-1)}=${choice}`)),
  ];
}

/** The flags of a command and of all below it, as their help gives them. */
export async function commandsOf(executable, ...words) {
  const help = await run(executable, ...words, '--help');
  const flags = entriesUnder(/^(?!Examples)/, help).filter((entry) => entry.startsWith('-'));
  const commands = { [[executable, ...words].join(' ')]: flags.flatMap(flagsOf) };
  for (const entry of entriesUnder(/^Commands:/, help)) {
    const [name] = entry.split(/[ |]/);
    if (name !== 'help') Object.assign(commands, await commandsOf(executable, ...words, name));
  }
  return commands;
}

export async function shippedScenarios() {
  const help = await run('evenkeel-bench', 'run', '--help');
  return entriesUnder(/^Shipped scenarios:/, help).map((entry) => entry.split(' ')[0]);
}
