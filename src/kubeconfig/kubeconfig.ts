import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve, sep } from 'node:path';
import { parseDocument, type Tags } from 'yaml';
import { z } from 'zod';
import { UserError } from '../util/errors.ts';
import { readText } from '../util/files.ts';

/** Marks a context that goes through the proxy, and names the one that goes direct. */
export const CONTEXT_EXTENSION = 'evenkeel';

// As in kubectl, null and the empty string both mean "not set". Unknown keys are kept.
const optional = <T extends z.ZodType>(schema: T): z.ZodType<z.output<T> | undefined> =>
  z.preprocess((value) => (value === null || value === '' ? undefined : value), schema.optional());
const text = optional(z.string());
const extensions = optional(z.array(z.looseObject({ name: z.string(), extension: z.unknown() })));

const clusterSchema = z.looseObject({
  server: text,
  'tls-server-name': text,
  'insecure-skip-tls-verify': optional(z.boolean()),
  'certificate-authority': text,
  'certificate-authority-data': text,
  extensions,
});
const execSchema = z.looseObject({
  apiVersion: text,
  command: text,
  args: optional(z.array(z.string())),
  env: optional(z.array(z.object({ name: z.string(), value: text }))),
  installHint: text,
  interactiveMode: text,
  provideClusterInfo: optional(z.boolean()),
});
const userSchema = z.looseObject({
  token: text,
  tokenFile: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  exec: optional(execSchema),
});
const contextSchema = z.looseObject({ cluster: text, user: text, namespace: text, extensions });
const fileSchema = z.object({
  'current-context': text,
  clusters: optional(z.array(z.object({ name: z.string(), cluster: optional(clusterSchema) }))),
  users: optional(z.array(z.object({ name: z.string(), user: optional(userSchema) }))),
  contexts: optional(z.array(z.object({ name: z.string(), context: optional(contextSchema) }))),
});
const extensionSchema = z.object({ version: z.literal(1), directContext: z.string() });

export type ClusterEntry = Partial<z.output<typeof clusterSchema>>;
export type UserEntry = Partial<z.output<typeof userSchema>>;
export type ExecEntry = z.output<typeof execSchema>;
type KubeconfigFile = z.output<typeof fileSchema>;

/** One context and what it names, with every path made absolute. */
export interface KubeContext {
  readonly name: string;
  readonly namespace: string | undefined;
  readonly clusterName: string;
  readonly cluster: ClusterEntry;
  readonly userName: string | undefined;
  readonly user: UserEntry;
}

/** The files named by the flag or else by `$KUBECONFIG`, where kubectl lets some be missing. */
export function namedKubeconfigs(flag: string | undefined): string[] | undefined {
  if (flag) return [flag];
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter((path) => path !== '');
  if (listed.length === 0) return undefined;
  const found = listed.filter((path) => existsSync(path));
  if (found.length > 0) return found;
  throw new UserError(
    `$KUBECONFIG names no file that exists (${listed.join(', ')}); correct it or pass --kubeconfig`,
  );
}

export function homeKubeconfig(): string {
  const path = join(homedir(), '.kube', 'config');
  if (existsSync(path)) return path;
  throw new UserError(`found no kubeconfig at ${path}; pass --kubeconfig or set $KUBECONFIG`);
}

/**
 * Merges the files as kubectl does, where the first to define a name wins, and picks a context. One
 * that goes through the proxy yields its direct twin unless it is wanted `as-written`, so that the
 * proxy never calls itself.
 */
export function readContext(
  paths: readonly string[],
  wanted?: string,
  route: 'direct' | 'as-written' = 'direct',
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
  const twin = route === 'direct' ? extensionSchema.safeParse(mark).data?.directContext : undefined;
  const name = twin ?? chosen;
  const { context } = find('context', name, contexts);
  if (!context?.cluster) throw fault(`names no cluster in the context ${JSON.stringify(name)}`);
  return {
    name,
    namespace: context.namespace,
    clusterName: context.cluster,
    cluster: find('cluster', context.cluster, clusters).cluster ?? {},
    userName: context.user,
    user: (context.user ? find('user', context.user, users).user : undefined) ?? {},
  };
}

/** Its errors name a place and never quote the text, which holds credentials. */
export function parseKubeconfig(source: string, path: string): KubeconfigFile {
  const document = parseDocument(source, {
    version: '1.1',
    customTags: (tags) => tags.filter(isKnownToKubectl),
    uniqueKeys: false,
    logLevel: 'silent',
  });
  let content: unknown;
  try {
    if (document.errors[0]) throw document.errors[0];
    content = document.toJS();
  } catch {
    const line = document.errors[0]?.linePos?.[0].line;
    const place = line === undefined ? 'check its aliases' : `correct line ${line}`;
    throw new UserError(`the kubeconfig ${path} is not valid YAML; ${place}`);
  }
  const { data: file, error } = fileSchema.safeParse(content ?? {});
  if (error) {
    const faults = error.issues.map(
      (issue) => `${z.core.toDotPath(issue.path) || 'the top level'}: ${issue.message}`,
    );
    throw new UserError(`${path} is not a valid kubeconfig; correct ${faults[0] ?? 'it'}`);
  }
  makePathsAbsolute(file, dirname(path));
  return file;
}

/** kubectl reads YAML 1.1, but for it dates and times of day are text. */
function isKnownToKubectl(tag: Tags[number]): boolean {
  return typeof tag === 'string' || (tag.format !== 'TIME' && !tag.tag.endsWith(':timestamp'));
}

function makePathsAbsolute(file: KubeconfigFile, folder: string): void {
  for (const { cluster } of file.clusters ?? []) {
    if (cluster?.['certificate-authority']) {
      cluster['certificate-authority'] = resolve(folder, cluster['certificate-authority']);
    }
  }
  for (const { user } of file.users ?? []) {
    for (const key of ['tokenFile', 'client-certificate', 'client-key'] as const) {
      if (user?.[key]) user[key] = resolve(folder, user[key]);
    }
    // A bare command is looked up in PATH.
    if (user?.exec?.command?.includes(sep)) user.exec.command = resolve(folder, user.exec.command);
  }
}

/** The PEM that an entry holds in base64 under `KEY-data`, or else in the file under `KEY`. */
export function readPem(
  entry: ClusterEntry | UserEntry,
  key: 'certificate-authority' | 'client-certificate' | 'client-key',
): { pem: string; source: string } | undefined {
  const [data, path] = [entry[`${key}-data`], entry[key]];
  if (typeof data === 'string') {
    return { pem: Buffer.from(data, 'base64').toString(), source: `the kubeconfig's ${key}-data` };
  }
  if (typeof path !== 'string') return undefined;
  return { pem: readText(path, `the kubeconfig's ${key}`), source: path };
}
