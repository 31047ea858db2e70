import type { Sender } from '../../admission/brakes/brake.ts';
import type { RequestInfo } from '../../kube/request/request-info.ts';
import { clipped } from '../../usage/rows.ts';

const GENERATION_MS = 60_000;
const MAX_PER_GENERATION = 4000;

export type Asked = Pick<
  RequestInfo,
  'verb' | 'apiGroup' | 'resource' | 'subresource' | 'namespace'
>;

/** Requests that no brake could tell apart. */
export interface LikeRequests extends Sender, Asked {
  count: number;
}

/** The requests of the last minute or two, or of less time if they are very varied. */
export class RecentRequests {
  private current = this.newGeneration();
  private previous = this.current;

  add({ payer, caller, userAgent, info }: Sender & { readonly info: Asked }, count: number): void {
    const agent = clipped(userAgent);
    const what = clipped(
      `${info.verb} ${info.apiGroup} ${info.resource} ${info.subresource} ${info.namespace}`,
    );
    const key = `${payer.tenant.name} ${what} ${agent} ${clipped(payer.user)}`;
    const known = this.current.byKey.get(key);
    if (known) return void (known.count += count);
    if (this.current.byKey.size >= MAX_PER_GENERATION) this.rotate();
    // A slice of a request's head would keep the whole of it alive.
    const [verb = '', apiGroup = '', resource = '', subresource = '', namespace = '', copied = ''] =
      structuredClone(
        [info.verb, info.apiGroup, info.resource, info.subresource, info.namespace, agent].map(
          clipped,
        ),
      );
    this.current.byKey.set(key, {
      payer,
      caller,
      userAgent: copied,
      verb,
      apiGroup,
      resource,
      subresource,
      namespace,
      count,
    });
  }

  /** Call it now and then. */
  tick(): void {
    if (performance.now() - this.current.sinceMs >= GENERATION_MS) this.rotate();
  }

  read(): { seconds: number; requests: LikeRequests[] } {
    const requests = [...new Set([this.previous, this.current])].flatMap(({ byKey }) => [
      ...byKey.values(),
    ]);
    return { seconds: Math.ceil((performance.now() - this.previous.sinceMs) / 1000), requests };
  }

  private rotate(): void {
    [this.previous, this.current] = [this.current, this.newGeneration()];
  }

  private newGeneration(): { sinceMs: number; byKey: Map<string, LikeRequests> } {
    return { sinceMs: performance.now(), byKey: new Map() };
  }
}
