import { z } from 'zod';
import type { ClientAuthorities } from '../../auth/certificate.ts';
import { unauthorized } from '../../auth/rejections.ts';
import type { ApiClient } from '../../kube-client/api-client.ts';
import { Rejection } from '../../kube/status.ts';
import type { Log } from '../../telemetry/log.ts';
import { followFiles, readText } from '../../util/files.ts';
import { parseCertificates } from '../../util/pem.ts';

type Authorities = ClientAuthorities['current'];

const CONFIG_MAP = 'extension-apiserver-authentication';
const POLL_MS = 10_000;
const RETRY_MS = 1000;
const TIMEOUT_MS = 3000;

const unserved = (cause: string): Rejection =>
  unauthorized(
    `Evenkeel does not accept client certificates, as ${cause}; use a token, or ask its operator to pass --client-ca-file`,
  );

export const NOT_ON_LOOPBACK = unserved('it was given no CA for them');
const NOT_PUBLISHED = unserved(`the cluster publishes no client CA in kube-system/${CONFIG_MAP}`);
const NOT_READABLE = unserved(`it may not read the ConfigMap kube-system/${CONFIG_MAP}`);
const NOT_YET_KNOWN = new Rejection(
  503,
  'unavailable',
  'Evenkeel has not yet been able to read the client CA from the API server; try again',
  1,
);

const configMapSchema = z.object({
  data: z.object({ 'client-ca-file': z.string().optional() }).optional(),
});

/** Reports the CAs now and after each change. Returns the function that stops following. */
export function followAuthorityFile(
  path: string,
  report: (authorities: Authorities) => void,
  log: Log,
  flag = '--client-ca-file',
): () => void {
  const load = (): void => report(parseCertificates(readText(path, flag), path));
  load();
  return followFiles(() => [path], load, log);
}

/**
 * The same, from the ConfigMap in which the API server publishes its client CA. That keeps retired
 * CAs until they expire, so it may be trusted only where callers are on the same machine.
 */
export async function followClusterAuthorities(
  api: Pick<ApiClient, 'request'>,
  report: (authorities: Authorities) => void,
): Promise<() => void> {
  let timer: NodeJS.Timeout | undefined;
  let isStopped = false;
  const patientUntilMs = Date.now() + POLL_MS;
  const poll = async (): Promise<void> => {
    const found = await fetchAuthorities(api).catch(() => undefined);
    if (isStopped) return;
    if (found) report(found);
    // A server that has only just started publishes its CA a moment later.
    const isSettled =
      found !== undefined && (found !== NOT_PUBLISHED || Date.now() > patientUntilMs);
    timer = setTimeout(() => void poll(), isSettled ? POLL_MS : RETRY_MS).unref();
  };
  report(NOT_YET_KNOWN);
  await poll();
  return () => {
    isStopped = true;
    clearTimeout(timer);
  };
}

async function fetchAuthorities(api: Pick<ApiClient, 'request'>): Promise<Authorities | undefined> {
  const path = `/api/v1/namespaces/kube-system/configmaps/${CONFIG_MAP}`;
  const { status, text } = await api.request({ method: 'GET', path, timeoutMs: TIMEOUT_MS });
  if (status === 403) return NOT_READABLE;
  if (status === 404) return NOT_PUBLISHED;
  if (status !== 200) return undefined;
  const pem = configMapSchema.parse(JSON.parse(text)).data?.['client-ca-file'];
  return pem ? parseCertificates(pem, CONFIG_MAP) : NOT_PUBLISHED;
}
