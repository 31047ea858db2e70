import type { Brake } from '../../admission/brakes/brake.ts';
import type { Column } from './terminal.ts';

/** A brake as all the replicas that were asked know it. */
export type ListedBrake = Brake & { refused: number; readonly replicas: string[] };

export function brakeColumns(replicaCount: number): Column<ListedBrake>[] {
  const spread: Column<ListedBrake> = {
    title: 'REPLICAS',
    cell: ({ replicas }) => `${replicas.length}/${replicaCount}`,
  };
  return [
    { title: 'ID', cell: ({ id }) => id },
    { title: 'EFFECT', cell: effectOf },
    { title: 'ON', cell: scopeOf },
    { title: 'LEFT', cell: ({ expiresAt }) => timeLeft(Date.parse(expiresAt) - Date.now()) },
    { title: 'REFUSED', isNumber: true, cell: ({ refused }) => String(refused) },
    ...(replicaCount > 1 ? [spread] : []),
    { title: 'SET BY', cell: ({ setBy }) => setBy },
    { title: 'REASON', cell: ({ reason = '' }) => reason },
  ];
}

export function effectOf({ qps, endsOpen }: Brake): string {
  if (qps > 0) return `${qps}/s`;
  return endsOpen ? 'block+end' : 'block';
}

export function scopeOf({ tenant, user, userAgent, verbs, resources, namespaces }: Brake): string {
  const parts = {
    tenant,
    user,
    'user-agent': userAgent,
    verb: verbs.join(','),
    resource: resources.join(','),
    namespace: namespaces.join(','),
  };
  return Object.entries(parts)
    .flatMap(([name, value]) => (value ? [`${name}=${value}`] : []))
    .join(' ');
}

function timeLeft(leftMs: number): string {
  const seconds = Math.max(0, Math.round(leftMs / 1000));
  if (seconds < 120) return `${seconds}s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3600)}h`;
}
