import { InvalidArgumentError, Option, type Command } from 'commander';
import { isIP } from 'node:net';
import { serve, type ServeOptions } from '../../app/serve.ts';
import { parseHttpsUrl } from '../../kubeconfig/cluster.ts';
import type { ListenAddress } from '../../server/listen.ts';
import { UserError } from '../../util/errors.ts';
import { collect, durationFlag, parseAddresses, parseNamespaceAndName } from '../flags.ts';

const DNS_NAME = /^(?=.{1,253}$)[a-z0-9][a-z0-9-]*(\.[a-z0-9-]+)*$/;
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
      '--proxy-client-cert-file <file>',
      'forward certificate callers as a front proxy with this certificate, reloaded on change',
    )
    .option('--proxy-client-key-file <file>', "that certificate's key")
    .option(
      '--requestheader-client-ca-file <file>',
      "as the API server's: CA of other front proxies",
    )
    .option(
      '--requestheader-allowed-names <names>',
      "as the API server's: their names (repeats; default: any)",
      collect,
    )
    .addOption(
      new Option(
        '--front-door',
        "stand at the API server's own address: start without it, and keep reserves for the control plane",
      ).conflicts(['upstreamEndpoints', 'service']),
    )
    .option(
      '--also-listen <address>',
      'with --front-door, another address of the node, such as a virtual IP (repeats)',
      parseAddresses,
    )
    .option(
      '--replica-group <namespace/name>',
      'share seats with the replicas of this group',
      parseNamespaceAndName,
    )
    .option(
      '--service <namespace/name>',
      'the Service in front of the replicas',
      parseNamespaceAndName,
    )
    .addOption(
      new Option(
        '--tls-secret-name <name>',
        "serve this Secret of the Service's namespace; make and renew it unless it is someone else's",
      )
        .argParser(parseObjectName)
        .conflicts(['tlsCertFile', 'tlsPrivateKeyFile']),
    )
    .option(
      '--tls-san <name>',
      "a name or address that clients use, besides the Service's (repeats)",
      parseHosts,
    )
    .addOption(
      new Option(
        '--route-pods <by>',
        "serve the chart's admission policy or webhook for pods",
      ).choices(['policy', 'webhook']),
    )
    .option(
      '--pod-ca-configmap <name>',
      'the ConfigMap that routed pods trust, if you supply it',
      parseObjectName,
    )
    .option('--inject-ca-bundle', "keep the caBundle of the chart's webhook current")
    .option('--operator-token-file <file>', 'break-glass token for top, explain and brake')
    .option('--access-log <file>', 'a JSON line for each request; - for standard output')
    .option(
      '--history-dir <dir>',
      'where a week of usage is kept (default: under $XDG_STATE_HOME/evenkeel/history)',
    )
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
    .action((options: ServeOptions) => {
      if (options.requestheaderClientCaFile && !options.proxyClientCertFile)
        throw new UserError('--requestheader-client-ca-file needs --proxy-client-cert-file');
      if (options.alsoListen && !options.frontDoor)
        throw new UserError('--also-listen needs --front-door');
      if (options.frontDoor && !(options.clientCaFile && options.proxyClientCertFile))
        throw new UserError(
          "--front-door needs --client-ca-file and --proxy-client-cert-file, as the control plane's callers have certificates",
        );
      const { service, tlsSecretName, tlsSan, routePods, podCaConfigmap, injectCaBundle } = options;
      if (
        !service &&
        [tlsSecretName, tlsSan, routePods, podCaConfigmap, injectCaBundle].some(Boolean)
      )
        throw new UserError(
          'the flags for the TLS Secret, its names and routing pods need --service',
        );
      return serve(options, program.version() ?? '');
    });
}

function parseObjectName(text: string): string {
  if (DNS_NAME.test(text)) return text;
  throw new InvalidArgumentError('Write a name of lower-case letters, digits, dashes and dots.');
}

function parseHosts(text: string, earlier?: readonly string[]): string[] {
  const hosts = collect(text.toLowerCase(), earlier);
  if (hosts.every((host) => isIP(host) || DNS_NAME.test(host))) return hosts;
  throw new InvalidArgumentError('Write a DNS name or an IP address, with no port or wildcard.');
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
