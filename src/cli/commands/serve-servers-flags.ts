import { InvalidArgumentError, Option } from 'commander';
import { parseHttpsUrl } from '../../kubeconfig/cluster.ts';
import { parseDurationMs } from '../../util/duration.ts';

const LONGEST_DURATION_MS = 3_600_000;

export interface ServerFlags {
  readonly upstream?: readonly URL[];
  readonly upstreamEndpoints?: boolean;
}

/** In milliseconds. */
export interface ShutdownFlags {
  readonly shutdownDelayDuration: number;
  readonly shutdownWatchTerminationGracePeriod: number;
}

export const SERVER_OPTIONS = {
  upstream: new Option(
    '--upstream <url>',
    "an API server, in place of the kubeconfig's; repeat it to balance over several",
  ).argParser(parseUpstreams),
  endpoints: new Option(
    '--upstream-endpoints',
    'balance over the addresses of the EndpointSlices of the Service default/kubernetes',
  ).conflicts('upstream'),
  shutdownDelay: durationOption(
    '--shutdown-delay-duration',
    'how long to go on serving after SIGTERM, while /readyz fails',
    '0s',
  ),
  watchGrace: durationOption(
    '--shutdown-watch-termination-grace-period',
    'the time over which a shutdown then spreads the ends of watches',
    '10s',
  ),
};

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

function parseDuration(text: string): number {
  const durationMs = parseDurationMs(text.trim());
  if (durationMs === undefined || durationMs < 0 || durationMs > LONGEST_DURATION_MS) {
    throw new InvalidArgumentError('Write a duration of at most 1h, such as 5s or 1m30s.');
  }
  return durationMs;
}
