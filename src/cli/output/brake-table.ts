import { effectOf, scopeOf } from '../../admission/brakes/brake-text.ts';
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

function timeLeft(leftMs: number): string {
  const seconds = Math.max(0, Math.round(leftMs / 1000));
  if (seconds < 120) return `${seconds}s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3600)}h`;
}
