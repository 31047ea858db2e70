import { z } from 'zod';
import type { ApiClient } from '../../kube-client/api-client.ts';
import { parseJson } from '../../util/json.ts';

/** A brake is wanted most when the API server is slow. */
const TIMEOUT_MS = 1500;
const AGGREGATED = ['v2', 'v2beta1']
  .map((v) => `application/json;g=apidiscovery.k8s.io;v=${v};as=APIGroupDiscoveryList`)
  .join(',');

const resourceSchema = z.object({
  resource: z.string(),
  singularResource: z.string().default(''),
  shortNames: z.array(z.string()).default([]),
  responseKind: z.object({ kind: z.string() }).nullish(),
});
const discoverySchema = z.object({
  items: z.array(
    z.object({
      metadata: z.object({ name: z.string().default('') }),
      versions: z.array(z.object({ resources: z.array(resourceSchema).default([]) })).default([]),
    }),
  ),
});

/** The plural for each name that kubectl takes, with and without its group. Undefined if the server does not say in time. */
export async function readResourceNames(
  api: Pick<ApiClient, 'request'>,
): Promise<Map<string, string> | undefined> {
  const answers = await Promise.all(
    ['/api', '/apis'].map((path) =>
      api
        .request({ method: 'GET', path, accept: AGGREGATED, timeoutMs: TIMEOUT_MS })
        .catch(() => undefined),
    ),
  );
  const lists = answers.flatMap(
    (answer) => discoverySchema.safeParse(parseJson(answer?.text ?? '')).data ?? [],
  );
  if (lists.length < answers.length) return undefined;
  const plurals = new Map<string, string>();
  for (const { metadata, versions } of lists.flatMap(({ items }) => items)) {
    for (const { resource, singularResource, shortNames, responseKind } of versions.flatMap(
      ({ resources }) => resources,
    )) {
      for (const suffix of new Set(['', metadata.name && `.${metadata.name}`])) {
        plurals.set(resource + suffix, resource + suffix);
        for (const alias of [singularResource, ...shortNames, responseKind?.kind.toLowerCase()])
          if (alias && !plurals.has(alias + suffix)) plurals.set(alias + suffix, resource + suffix);
      }
    }
  }
  return plurals;
}
