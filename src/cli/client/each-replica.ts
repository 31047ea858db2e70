import { parseHttpsUrl } from '../../kubeconfig/cluster.ts';
import type { ReplicaInfo } from '../../operator/reports.ts';
import { UserError } from '../../util/errors.ts';
import { printable } from '../../util/printable.ts';
import type { ProxyClient } from './proxy-client.ts';

export type Answer<Report> = {
  /** The replica's name and address, as far as they are known. Safe to print. */
  readonly label: string;
} & ({ readonly report: Report } | { readonly error: UserError });

/**
 * Asks the given replicas at once, and with `andPeers` then the rest of their group, at the
 * addresses that those last knew. A replica that fails keeps no other from being asked.
 */
export async function askReplicas<Report extends ReplicaInfo>(
  clients: readonly [ProxyClient, ...ProxyClient[]],
  andPeers: boolean,
  ask: (client: ProxyClient) => Promise<Report>,
): Promise<Answer<Report>[]> {
  async function answerOf(client: ProxyClient, name?: string): Promise<Answer<Report>> {
    const labelOf = (known: string | undefined): string =>
      known === undefined ? client.url.host : `${printable(known)} (${client.url.host})`;
    try {
      const report = await ask(client);
      return { label: labelOf(report.replica), report };
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      return { label: labelOf(name), error };
    }
  }

  const answers = await Promise.all(clients.map((client) => answerOf(client)));
  if (!andPeers) return answers;
  const tried = new Set(clients.map(({ url }) => url.origin));
  const more = unaskedPeers(answers).flatMap(({ name, address }) => {
    const url = parseHttpsUrl(address ?? '');
    if (url) return tried.has(url.origin) ? [] : [answerOf(clients[0].at(url), name)];
    const error = new UserError('its address is not known; pass it with --server');
    return [Promise.resolve({ label: printable(name), error })];
  });
  return [...answers, ...(await Promise.all(more))];
}

/** The members of the group that gave none of these answers. */
export function unaskedPeers(answers: readonly Answer<ReplicaInfo>[]): ReplicaInfo['peers'] {
  const reports = answers.flatMap((answer) => ('report' in answer ? [answer.report] : []));
  const peers = new Map(reports.flatMap((report) => report.peers.map((peer) => [peer.name, peer])));
  for (const { replica } of reports) peers.delete(replica ?? '');
  return [...peers.values()];
}
