import { InvalidArgumentError, Option, type Command } from 'commander';
import { isIP } from 'node:net';
import { certificateFolder } from '../server/tls/self-signed.ts';
import { parseDurationMs } from '../util/duration.ts';

const DNS_LABEL = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

export function parseNamespaceAndName(text: string): { namespace: string; name: string } {
  const [namespace = '', name = '', ...more] = text.trim().split('/');
  if (more.length === 0 && DNS_LABEL.test(namespace) && DNS_LABEL.test(name))
    return { namespace, name };
  throw new InvalidArgumentError(
    'Write NAMESPACE/NAME, such as evenkeel/proxy: each has up to 63 lower-case letters, digits and dashes.',
  );
}

export function installOption(): Option {
  return new Option(
    '--install <namespace/name>',
    "the chart's Deployment (default: the cluster's only one, or evenkeel/evenkeel)",
  ).argParser(parseNamespaceAndName);
}

/** For a flag that may be repeated, or hold a list with commas. */
export function collect(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, ...text.split(',').map((item) => item.trim())];
}

export function durationFlag(
  minMs: number,
  maxMs: number,
  range: string,
): (text: string) => number {
  return (text) => {
    const durationMs = parseDurationMs(text.trim());
    if (durationMs !== undefined && durationMs >= minMs && durationMs <= maxMs) return durationMs;
    throw new InvalidArgumentError(`Write a time from ${range}, in ms, s, m or h.`);
  };
}

export function parseCount(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Write a whole number above 0.');
}

export interface ClusterFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
}

/** The flags of a command that calls the API server itself. */
export function addClusterOptions(command: Command): Command {
  return command
    .option(
      '--kubeconfig <file>',
      'the cluster and your credential (default: $KUBECONFIG, ~/.kube/config)',
    )
    .option('--context <name>', 'the context to use (default: the current one)');
}

export function outputOption(): Option {
  return new Option('-o, --output <format>', 'how to print')
    .choices(['table', 'json'])
    .default('table');
}

export function addGroupOption(command: Command): Command {
  return command.option(
    '--all-replicas',
    "also call the group's other replicas, each at its own address",
  );
}

/** The flags of a command that calls the running proxy. */
export function addConnectionOptions(command: Command): Command {
  return command
    .optionsGroup('Connection:')
    .option(
      '--kubeconfig <file>',
      'the proxy and your credential (default: $KUBECONFIG, ~/.kube/config)',
    )
    .option('--context <name>', 'the context to use (default: the current one)')
    .option('--server <url>', "a replica, in place of the kubeconfig's server (repeats)", collect)
    .option(
      '--operator-token-file <file>',
      "the proxy's break-glass token, in place of your credential",
    )
    .option('--certificate-authority <file>', "the CA of the proxy's serving certificate")
    .option('--tls-server-name <name>', 'a name that the serving certificate has')
    .addOption(
      new Option('--cert-dir <dir>', 'where the self-signed pair is kept')
        .argParser(certificateFolder)
        .default(certificateFolder(undefined), 'as for "serve"'),
    )
    .optionsGroup('Options:');
}

export function parseAddresses(text: string, earlier: readonly string[] = []): string[] {
  const addresses = collect(text, earlier);
  if (addresses.every((address) => isIP(address))) return addresses;
  throw new InvalidArgumentError('Write an IP address, with no port.');
}
