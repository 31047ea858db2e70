import { Argument, type Command } from 'commander';

const CASES = ['flood', 'nodes'] as const;

export function addFrontDoorCommand(program: Command): void {
  program
    .command('front-door')
    .description(
      "measure a kubeadm control plane with the proxy at the API server's address, and without",
    )
    .addArgument(new Argument('[cases...]', 'which to run').choices(CASES).default(CASES, 'all'))
    .action(async (names: readonly (typeof CASES)[number][]) => {
      const { measureFlood: flood, measureNodes: nodes } = await import('./cases.ts');
      for (const name of names) {
        process.stdout.write(`${name}\n`);
        for (const hasFrontDoor of [true, false])
          for (const line of await { flood, nodes }[name](hasFrontDoor))
            process.stdout.write(`  ${line}\n`);
      }
    });
}
