import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
// The package's index, and `KubeConfig` too, would load the whole generated API.
import * as types from '@kubernetes/client-node/dist/config_types.js';
import { z } from 'zod';
import { UserError } from '../util/errors.ts';
import { readText } from '../util/files.ts';
import { parseKubeconfig, type WrittenCluster, type WrittenUser } from './parse.ts';

/** Marks a context that goes through the proxy, and names the one that goes direct. */
export const CONTEXT_EXTENSION = 'evenkeel';
const extensionSchema = z.object({ version: z.literal(1), directContext: z.string() });

export type ClusterEntry = types.Cluster;
export type UserEntry = types.User & {
  readonly tokenFile?: string;
  readonly impersonateUid?: unknown;
};

/** One context and what it names, with every path made absolute. */
export interface KubeContext {
  readonly name: string;
  readonly namespace?: string | undefined;
  /** The kubeconfigs that it came from. */
  readonly files: readonly string[];
  readonly cluster: ClusterEntry;
  /** Its name is empty if the context has none. */
  readonly user: UserEntry;
  /** The two entries with all their keys, known or not. */
  readonly written: { readonly cluster?: WrittenCluster; readonly user?: WrittenUser };
}

/**
 * The one loader of all commands. It takes the flag, or else `$KUBECONFIG`, or else `~/.kube/config`.
 * Unlike client-node it assumes no server where there is none of these.
 */
export function loadContext(
  flags: { kubeconfig?: string; context?: string },
  route?: 'as-written',
): KubeContext {
  if (flags.kubeconfig) return readContext([flags.kubeconfig], flags.context, route);
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter((path) => path !== '');
  const home = join(homedir(), '.kube', 'config');
  const found = (listed.length > 0 ? listed : [home]).filter((path) => existsSync(path));
  if (found.length > 0) return readContext(found, flags.context, route);
  throw new UserError(
    listed.length > 0
      ? `$KUBECONFIG names no file that exists (${listed.join(', ')}); correct it or pass --kubeconfig`
      : `found no kubeconfig at ${home}; pass --kubeconfig or set $KUBECONFIG`,
  );
}

/**
 * Merges the files as kubectl does, where the first to define a name wins, and picks a context. One
 * that goes through the proxy yields its direct twin unless it is wanted `as-written`, so that the
 * proxy never calls itself.
 */
export function readContext(
  paths: readonly string[],
  wanted?: string,
  route?: 'as-written',
): KubeContext {
  const files = paths.map((path) => parseKubeconfig(readText(path, 'the kubeconfig'), path));
  const fault = (problem: string): UserError =>
    new UserError(`the kubeconfig ${paths.join(delimiter)} ${problem}`);
  const find = <T extends { name: string }>(kind: string, name: string, entries: T[]): T => {
    const entry = entries.find((candidate) => candidate.name === name);
    if (entry) return entry;
    const known = entries.map((candidate) => JSON.stringify(candidate.name)).join(', ') || 'none';
    throw fault(`has no ${kind} ${JSON.stringify(name)}; it has: ${known}`);
  };
  const contexts = files.flatMap((file) => file.contexts ?? []);
  const clusters = files.flatMap((file) => file.clusters ?? []);
  const users = files.flatMap((file) => file.users ?? []);

  const chosen = wanted ?? files.map((file) => file['current-context']).find(Boolean);
  if (!chosen) throw fault('has no current context; set one with "kubectl config use-context"');
  const marks = find('context', chosen, contexts).context?.extensions;
  const mark = marks?.find(({ name }) => name === CONTEXT_EXTENSION)?.extension;
  const twin = route ? undefined : extensionSchema.safeParse(mark).data?.directContext;
  const name = twin ?? chosen;
  const { context } = find('context', name, contexts);
  if (!context?.cluster) throw fault(`names no cluster in the context ${JSON.stringify(name)}`);
  const written = {
    cluster: find('cluster', context.cluster, clusters).cluster,
    user: context.user ? find('user', context.user, users).user : undefined,
  };
  const [cluster = { name: context.cluster, server: '', skipTLSVerify: false }] = types.newClusters(
    [{ name: context.cluster, cluster: written.cluster }],
    { onInvalidEntry: 'filter' },
  );
  // client-node would read the file of `token-file`, a key that kubectl does not have.
  const [known] = types.newUsers([{ name, user: { ...written.user, 'token-file': undefined } }]);
  const [tokenFile, impersonateUid] = [written.user?.tokenFile, written.user?.['as-uid']];
  const user = { ...known, name: context.user ?? '', tokenFile, impersonateUid };
  return { name, namespace: context.namespace, files: paths, cluster, user, written };
}

/** The PEM that an entry holds in base64 under `KEY-data`, or else in the file under `KEY`. */
export function readPem(
  key: string,
  data?: string,
  path?: string,
): { pem: string; source: string } | undefined {
  const source = `the kubeconfig's ${key}`;
  if (data) return { pem: Buffer.from(data, 'base64').toString(), source: `${source}-data` };
  return path ? { pem: readText(path, source), source: path } : undefined;
}
