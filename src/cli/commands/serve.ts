import { InvalidArgumentError, Option, type Command } from 'commander';
import type { ListenAddress } from '../../server/listen.ts';
import { parseGroupName } from '../../app/replica-group.ts';
import { SERVER_OPTIONS } from './serve-servers-flags.ts';
import { serve, type ServeOptions } from '../../app/serve.ts';

const LOG_LEVELS = ['error', 'warn', 'info', 'debug'];
const HOST_AND_PORT = /^(?:\[([^\]]+)\]|([^:]*)):(\d{1,5})$/;

export function addServeCommand(program: Command): void {
  program
    .command('serve')
    .description('run the proxy')
    .option(
      '--kubeconfig <file>',
      "the API server and the proxy's own credential (default: $KUBECONFIG, in-cluster, ~/.kube/config)",
    )
    .addOption(SERVER_OPTIONS.upstream)
    .addOption(SERVER_OPTIONS.endpoints)
    .addOption(
      new Option('--policy <file>', 'policy from a file, reloaded on change').conflicts(
        'policyConfigmap',
      ),
    )
    .option('--policy-configmap <namespace/name>', 'policy from the key policy.yaml, watched')
    .addOption(addressOption('--listen', 'TLS, with HTTP/2 and HTTP/1.1', '127.0.0.1:8443'))
    .addOption(
      addressOption('--admin-listen', 'plain HTTP: /metrics, /healthz, /readyz', '127.0.0.1:9090'),
    )
    .option(
      '--tls-cert-file <file>',
      'serving certificate, reloaded on change (default: self-signed)',
    )
    .option('--tls-private-key-file <file>', "the serving certificate's key")
    .option(
      '--cert-dir <dir>',
      'where the self-signed pair is kept (default: $XDG_STATE_HOME/evenkeel, ~/.local/state/evenkeel)',
    )
    .option('--client-ca-file <file>', "CA of callers' certificates, reloaded on change")
    .option(
      '--replica-group <namespace/name>',
      'share seats with the replicas of this group',
      parseGroupName,
    )
    .option('--operator-token-file <file>', 'break-glass token for top, explain and brake')
    .option('--access-log <file>', 'a JSON line for each request; - for standard output')
    .addOption(SERVER_OPTIONS.shutdownDelay)
    .addOption(SERVER_OPTIONS.watchGrace)
    .addOption(
      new Option('--log-level <level>', 'least level logged').choices(LOG_LEVELS).default('info'),
    )
    .action((options: ServeOptions) => serve(options));
}

function addressOption(flag: string, description: string, fallback: string): Option {
  return new Option(`${flag} <host:port>`, description)
    .argParser(parseAddress)
    .default(parseAddress(fallback), fallback);
}

function parseAddress(text: string): ListenAddress {
  const [, ipv6, host, port] = HOST_AND_PORT.exec(text.trim()) ?? [];
  if (port === undefined || Number(port) > 65_535) {
    throw new InvalidArgumentError('Write HOST:PORT, such as 127.0.0.1:8443, [::1]:8443 or :8443.');
  }
  return { host: ipv6 ?? host ?? '', port: Number(port) };
}
