// client-node's own reader quotes the text, credentials included, in its errors, and drops
// `tokenFile` and extensions. So a file is read and checked here, before client-node sees its entries.
import { dirname, resolve, sep } from 'node:path';
import { parseDocument, type Tags } from 'yaml';
import { z } from 'zod';
import { UserError } from '../util/errors.ts';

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

export type WrittenCluster = z.output<typeof clusterSchema>;
export type WrittenUser = z.output<typeof userSchema>;
export type ExecEntry = z.output<typeof execSchema>;
type KubeconfigFile = z.output<typeof fileSchema>;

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
