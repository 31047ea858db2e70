import { InvalidArgumentError, type Command } from 'commander';
import { resolve } from 'node:path';
import { scriptFor } from '../../front-door/kubeadm/script.ts';
import { readServerManifest } from '../../front-door/kubeadm/server-manifest.ts';
import { readText } from '../../util/files.ts';
import { parseAddresses } from '../flags.ts';

interface FrontDoorFlags {
  readonly image: string;
  readonly manifest: string;
  readonly dir: string;
  readonly adminPort: number;
  readonly alsoListen?: readonly string[];
}

export function addCommand(program: Command): void {
  program
    .command('front-door')
    .description(
      "print a script that prepares a kubeadm node to have the proxy at the API server's address",
    )
    .requiredOption('--image <image>', "Evenkeel's image")
    .option(
      '--manifest <file>',
      "the API server's static pod",
      '/etc/kubernetes/manifests/kube-apiserver.yaml',
    )
    .option('--dir <dir>', 'where the script puts its files', '/etc/kubernetes/evenkeel')
    .option('--admin-port <port>', 'for /metrics and /healthz, on loopback', parsePort, 10_290)
    .option(
      '--also-listen <address>',
      'an address of the node that clients reach by a DNS name, such as a virtual IP (repeats)',
      parseAddresses,
    )
    .action(({ manifest, dir, ...rest }: FrontDoorFlags) => {
      const server = readServerManifest(readText(manifest, '--manifest'), manifest);
      process.stdout.write(scriptFor({ ...server, ...rest, dir: resolve(dir) }));
    });
}

function parsePort(text: string): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('Write a number from 1 to 65535.');
}
