import { InvalidArgumentError, Option, type Command } from 'commander';
import { serve, type ServeOptions } from '../../app/serve.ts';
import { parseHttpsUrl } from '../../kubeconfig/cluster.ts';
import type { GroupName } from '../../replicas/lease/lease.ts';
import type { ListenAddress } from '../../server/listen.ts';
import { durationFlag } from '../flags.ts';

const DNS_LABEL = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;
const parseDuration = durationFlag(0, 3_600_000, '0s to 1h');
const LOG_LEVELS = ['error', 'warn', 'info', 'debug'];
const HOST_AND_PORT = /^(?:\[([^\]]+)\]|([^:]*)):(\d{1,5})$/;

export function addCommand(program: Command): void {
  program
    .command('serve')
    .description('run the proxy')
    .option(
      '--kubeconfig <file>',
      "the API server and the proxy's own credential (default: $KUBECONFIG, in-cluster, ~/.kube/config)",
    )
    .option(
      '--upstream <url>',
      "an API server, in place of the kubeconfig's; repeat it to balance over several",
      parseUpstreams,
    )
    .addOption(
      new Option(
        '--upstream-endpoints',
        'balance over the addresses of the EndpointSlices of the Service default/kubernetes',
      ).conflicts('upstream'),
    )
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
    .addOption(
      durationOption(
        '--shutdown-delay-duration',
        'how long to go on serving after SIGTERM, while /readyz fails',
        '0s',
      ),
    )
    .addOption(
      durationOption(
        '--shutdown-watch-termination-grace-period',
        'the time over which a shutdown then spreads the ends of watches',
        '10s',
      ),
    )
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

function parseGroupName(text: string): GroupName {
  const [namespace = '', name = '', ...more] = text.trim().split('/');
  if (more.length === 0 && DNS_LABEL.test(namespace) && DNS_LABEL.test(name))
    return { namespace, name };
  throw new InvalidArgumentError(
    'Write NAMESPACE/NAME, such as evenkeel/proxy: each has up to 63 lower-case letters, digits and dashes.',
  );
}

function parseUpstreams(text: string, earlier: readonly URL[] = []): URL[] {
  const urls = text.split(',').map((part) => {
    const url = parseHttpsUrl(part.trim());
    if (url === undefined) throw new InvalidArgumentError('Write https://HOST[:PORT][/PATH].');
    return url;
  });
  return [...new Map([...earlier, ...urls].map((url) => [url.href, url])).values()];
}

function durationOption(flag: string, description: string, fallback: string): Option {
  return new Option(`${flag} <duration>`, description)
    .argParser(parseDuration)
    .default(parseDuration(fallback), fallback);
}
