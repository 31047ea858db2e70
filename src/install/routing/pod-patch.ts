// The chart's MutatingAdmissionPolicy makes the same change in CEL, and one suite tests both.
import { isIP } from 'node:net';
import { z } from 'zod';
import { ROUTE_LABEL } from '../names.ts';
import type { Route } from './route.ts';

export const HOST_VARIABLE = 'KUBERNETES_SERVICE_HOST';
const PORT_VARIABLE = 'KUBERNETES_SERVICE_PORT';

const named = z.object({ name: z.string().optional() });
/** The length is checked first, as the patch grows with it. */
const atMost = <T>(count: number, item: z.ZodType<T>): z.ZodType<T[]> =>
  z.custom((list) => Array.isArray(list) && list.length <= count).pipe(z.array(item));
const containers = atMost(100, z.object({ env: atMost(5000, named).optional() })).default([]);
const projected = z.object({
  sources: atMost(1000, z.object({ configMap: named.optional() })).nullish(),
});

export const podSchema = z.object({
  metadata: z.object({ labels: z.object({}).optional() }),
  spec: z.object({
    initContainers: containers,
    containers,
    volumes: atMost(1000, z.object({ projected: projected.optional() })).default([]),
    dnsPolicy: z.string().optional(),
    hostNetwork: z.boolean().optional(),
    os: named.optional(),
    nodeSelector: z.object({ 'kubernetes.io/os': z.string().optional() }).optional(),
  }),
});

type Pod = z.output<typeof podSchema>;

interface PatchOperation {
  readonly op: 'add' | 'replace';
  readonly path: string;
  readonly value: unknown;
}

/** The JSON patch that sends a pod through the proxy. Applied twice, it changes nothing more. */
export function patchOf({ metadata, spec }: Pod, route: Route): PatchOperation[] {
  if (!isIP(route.host) && !resolvesServiceNames(spec)) return [];
  const add = (path: string, value: unknown): PatchOperation => ({ op: 'add', path, value });
  const variables = (['initContainers', 'containers'] as const).flatMap((key) =>
    spec[key].flatMap(({ env }, index) => {
      if (env?.some(({ name }) => name === HOST_VARIABLE || name === PORT_VARIABLE)) return [];
      const path = `/spec/${key}/${index}/env`;
      // At the front, so that later variables can refer to them.
      return [
        ...(env ? [] : [add(path, [])]),
        add(`${path}/0`, { name: PORT_VARIABLE, value: String(route.port) }),
        add(`${path}/0`, { name: HOST_VARIABLE, value: route.host }),
      ];
    }),
  );
  const trust = spec.volumes.flatMap((volume, index): PatchOperation[] => {
    const sources = volume.projected?.sources ?? [];
    const at = sources.findIndex(({ configMap }) => configMap?.name === 'kube-root-ca.crt');
    const path = `/spec/volumes/${index}/projected/sources/${at}/configMap/name`;
    return route.caConfigMap && at >= 0 ? [{ op: 'replace', path, value: route.caConfigMap }] : [];
  });
  const label = metadata.labels
    ? add(`/metadata/labels/${ROUTE_LABEL.replace('/', '~1')}`, 'proxy')
    : add('/metadata/labels', { [ROUTE_LABEL]: 'proxy' });
  return [...variables, ...trust, label];
}

/** Windows completes no name that has a dot in it. */
function resolvesServiceNames({ dnsPolicy, hostNetwork, os, nodeSelector }: Pod['spec']): boolean {
  if (os?.name === 'windows' || nodeSelector?.['kubernetes.io/os'] === 'windows') return false;
  return dnsPolicy === 'ClusterFirstWithHostNet' || (dnsPolicy === 'ClusterFirst' && !hostNetwork);
}
