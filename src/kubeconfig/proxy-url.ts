import { BlockList, isIP } from 'node:net';
import { UserError } from '../util/errors.ts';
import { hostOf, isLoopback } from '../util/host.ts';

const SCHEMES = ['http:', 'https:', 'socks5:', 'socks5h:'];

/** The forward proxy through which kubectl would reach the server: the kubeconfig's, or else `HTTPS_PROXY`. */
export function proxyUrlFor(server: URL, written: string | undefined): URL | undefined {
  if (written) return parseProxyUrl(written, "the kubeconfig's proxy-url");
  const text = variable('HTTPS_PROXY');
  if (text === undefined || isLoopback(hostOf(server))) return undefined;
  const exceptions = (variable('NO_PROXY') ?? '').toLowerCase().split(',');
  if (exceptions.some((entry) => covers(entry.trim(), server))) return undefined;
  return parseProxyUrl(text.includes('://') ? text : `http://${text}`, '$HTTPS_PROXY');
}

function variable(name: string): string | undefined {
  return [process.env[name], process.env[name.toLowerCase()]].find(Boolean);
}

/** The error does not quote the text, which may hold a password. */
function parseProxyUrl(text: string, source: string): URL {
  const url = URL.parse(text.trim());
  if (url?.hostname && SCHEMES.includes(url.protocol)) return url;
  throw new UserError(`${source} must be a URL that starts with http://, https:// or socks5://`);
}

/** Reads one entry of `NO_PROXY` as Go does: everything, a CIDR, or an address or domain with any port. */
function covers(entry: string, server: URL): boolean {
  if (entry === '*') return true;
  const host = hostOf(server);
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:]*)):(\d+)$/.exec(entry) ?? [];
  if (port !== undefined && port !== (server.port || '443')) return false;
  const name = bracketed ?? plain ?? entry;
  if (isIP(host)) return isInNetwork(host, name);
  const domain = name.replace(/^\*\./, '.');
  if (domain === '') return false;
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

function isInNetwork(address: string, cidr: string): boolean {
  const [family, allBits] =
    isIP(address) === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  const [, network = '', bits = allBits] = /^([^/]*)(?:\/(\d+))?$/.exec(cidr) ?? [];
  if (isIP(network) !== isIP(address) || Number(bits) > allBits) return false;
  const list = new BlockList();
  list.addSubnet(network, Number(bits), family);
  return list.check(address, family);
}
