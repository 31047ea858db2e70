import type { WholeResponse } from '../../upstream/pools/buffered-request.ts';
import type { ApiServer } from '../../upstream/servers/api-server.ts';
import { DUMP_PATH, type DumpReader, type DumpRow } from './dump.ts';

const TIMEOUT_MS = 10_000;
/** Some 20,000 requests in the plain form. One long path widens every line of the detailed one. */
const MAX_DUMP_BYTES = 4 * 1024 * 1024;

/** What stands in `problem` lasts until someone acts. A server that merely gives no answer has none. */
export type Sampled = { readonly rows: DumpRow[] } | { readonly problem?: string };

/** The requests that are in these servers now. */
export async function sampleServers(
  servers: readonly ApiServer[],
  reader: DumpReader,
): Promise<Sampled> {
  const all = await Promise.all(servers.map((server) => sampleServer(server, reader)));
  const read = all.filter((sampled) => 'rows' in sampled);
  return read.length > 0 ? { rows: read.flatMap(({ rows }) => rows) } : (all[0] ?? {});
}

async function sampleServer({ client }: ApiServer, reader: DumpReader): Promise<Sampled> {
  const get = (path: string): Promise<WholeResponse | undefined> =>
    client
      .request({ method: 'GET', path, timeoutMs: TIMEOUT_MS, maxBytes: MAX_DUMP_BYTES })
      .catch(() => undefined);
  const [plain, detailed] = await Promise.all([
    get(DUMP_PATH),
    get(`${DUMP_PATH}?includeRequestDetails=1`),
  ]);
  if (plain?.status === 403) return { problem: `the proxy may not get ${DUMP_PATH}` };
  if (plain?.status === 404) return { problem: `the API server does not serve ${DUMP_PATH}` };
  if (plain?.status !== 200) return {};
  const rows = reader.read(plain.text, detailed?.text ?? '');
  return rows ? { rows } : { problem: `${DUMP_PATH} has a form that this version does not know` };
}
