import { z } from 'zod';
import { homeNamespaceOf } from '../../tenancy/index/subject-index.ts';

/** Twice this fits in an annotation: once for those confined for their load, once for the brakes. */
const MAX_LIST_BYTES = 100_000;

/** One subject of the FlowSchema. This is a stored format: docs/direct-traffic.md describes it. */
export const confinedSchema = z.object({
  tenant: z.string(),
  /** Who was judged: the tenant, its parent, or a flow of `default`. */
  party: z.string(),
  /** A user, or `system:serviceaccount:NAMESPACE:*` for all service accounts there. */
  user: z.string(),
  /** The id of the brake that confines it, if it is not its load. */
  brake: z.string().optional(),
});

export type Confined = z.output<typeof confinedSchema>;

/** All that a replica needs to take over. */
export interface Confinement {
  readonly confined: readonly Confined[];
  /** The level's seats, as a multiple of those of one share. */
  readonly size: number;
}

export const NO_CONFINEMENT: Confinement = { confined: [], size: 1 };

/** The first of them. About a thousand fit. */
export function withinLimit(confined: readonly Confined[]): Confined[] {
  let bytes = 0;
  return confined.filter(
    (each) => (bytes += Buffer.byteLength(JSON.stringify(each))) <= MAX_LIST_BYTES,
  );
}

export const allAccountsIn = (namespace: string): string => `system:serviceaccount:${namespace}:*`;

export const homeOf = (username: string): string | undefined =>
  homeNamespaceOf({ username, uid: '', groups: [], extra: {} });

export function covers({ user }: Pick<Confined, 'user'>, username: string): boolean {
  const home = homeOf(username);
  return user === username || (home !== undefined && user === allAccountsIn(home));
}
