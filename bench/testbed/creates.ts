import { configMapsPath, CREATE_LABEL } from '../load/calls.ts';
import type { Objects } from '../load/plan.ts';
import type { Admin } from './admin.ts';

export interface Creates {
  readonly stored: number;
  /** Objects past the first that one request made. */
  readonly repeated: number;
}

interface Deleted {
  readonly items: readonly { readonly metadata: { labels: Record<string, string> } }[] | null;
}

/** Deletes what `create` requests have made, and counts it. */
export async function collectCreates(admin: Admin, objects: Objects): Promise<Creates> {
  const path = `${configMapsPath(objects.writeNamespace)}?labelSelector=${CREATE_LABEL}&limit=1000`;
  const requests = new Set<string | undefined>();
  for (let stored = 0; ;) {
    const { items } = await admin.call<Deleted>('DELETE', path);
    if (!items?.length) return { stored, repeated: stored - requests.size };
    stored += items.length;
    for (const { metadata } of items) requests.add(metadata.labels[CREATE_LABEL]);
  }
}
