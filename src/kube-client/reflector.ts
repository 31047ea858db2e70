import type { Readable } from 'node:stream';
import { text as readText } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { V1ObjectMeta, V1Status } from '@kubernetes/client-node';
import type { Log } from '../telemetry/log.ts';
import { ignore } from '../util/errors.ts';
import { parseJson } from '../util/json.ts';
import type { ApiClient } from './api-client.ts';
import { Backoff, StatusError } from './reflector-backoff.ts';

/** Keeps something in step with its source until stopped. It outlives every fault of the source. */
export interface Informer {
  /** Resolves once there is data to act on. Never rejects. */
  readonly ready: Promise<void>;
  /** When the source last answered, as a Unix time. Undefined until it has. */
  readonly lastHeardMs: number | undefined;
  stop(): void;
}

/** An object as the server sends it. */
export type Stored<T = unknown> = T & {
  readonly metadata: V1ObjectMeta & Readonly<Record<'name' | 'uid' | 'resourceVersion', string>>;
};

export interface Collection<T extends Stored> {
  /** For the log, such as "namespaces". */
  readonly description: string;
  readonly path: string;
  readonly fieldSelector?: string;
  readonly labelSelector?: string;
  readonly metadataOnly?: boolean;
  /** How many like it are followed side by side. The more, the rarer the renewals and retries of each. */
  readonly peers?: number;
  /** A watch whose events pass this many characters is dropped, and the list is read after a rest. */
  readonly maxLengthPerWatch?: number;
  /** These are all the objects now; forget any others. If it gives a promise, the watch waits for that. */
  listed(objects: readonly T[]): unknown;
  changed(object: T): void;
  deleted(object: T): void;
}

/** A watch is renewed after one to one and a half times this, which shows up a dead connection. */
const WATCH_SECONDS = 10;
const WATCH_SECONDS_PER_PEER = 0.05;
/** How long past its end a watch may stay open before it is given up for dead. */
const GRACE_MS = 5000;
const PAGE_SIZE = 1000;
const PAGE_TIMEOUT_MS = 20_000;
/** A watch that ends sooner counts as a failure, so that no way of ending makes a tight loop. */
const SHORTEST_GOOD_WATCH_MS = 1000;
const REST_AFTER_FLOOD_MS = 5000;

type WatchEvent<T> =
  | { readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; readonly object: T }
  | { readonly type: 'ERROR'; readonly object: V1Status };

export interface Page<T> {
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
  readonly items: readonly T[] | null;
}

/**
 * client-node's informer stops at its first error, and has no back-off and no deadline for silence.
 *
 * Lists a collection, then watches it. After any failure it lists again rather than resume: a server
 * restored from a backup would accept a version from its future, and then say nothing.
 */
export class Reflector<T extends Stored> implements Informer {
  private becomeReady = ignore;
  readonly ready = new Promise<void>((resolve) => (this.becomeReady = resolve));
  lastHeardMs: number | undefined;
  private readonly backoff: Backoff;
  private interrupt = new AbortController();
  private isStopped = false;
  private listedCount = 0;

  constructor(
    private readonly api: Pick<ApiClient, 'request' | 'stream'>,
    private readonly collection: Collection<T>,
    log: Log,
  ) {
    this.backoff = new Backoff(collection.description, log, collection.peers);
    void this.run();
  }

  stop(): void {
    this.isStopped = true;
    this.interrupt.abort();
  }

  private async run(): Promise<void> {
    let version: string | undefined;
    while (!this.isStopped) {
      try {
        version = await (version === undefined ? this.list() : this.watch(version));
        if (version === undefined)
          await sleep(REST_AFTER_FLOOD_MS, undefined, { signal: this.interrupt.signal });
      } catch (error) {
        version = undefined;
        await this.backOff(error);
      }
    }
  }

  private async list(): Promise<string> {
    const objects: T[] = [];
    let page: Page<T> | undefined;
    do {
      const { status, text } = await this.api.request({
        method: 'GET',
        path: this.pathWith({ limit: String(PAGE_SIZE), continue: page?.metadata.continue }),
        accept: this.accept('PartialObjectMetadataList'),
        timeoutMs: PAGE_TIMEOUT_MS,
      });
      if (this.isStopped) return '';
      if (status !== 200) throw new StatusError(status, messageIn(text));
      page = JSON.parse(text) as Page<T>;
      objects.push(...(page.items ?? []));
    } while (page.metadata.continue);

    this.lastHeardMs = Date.now();
    this.listedCount = objects.length;
    await this.collection.listed(objects);
    this.becomeReady();
    return page.metadata.resourceVersion;
  }

  /** Returns the version to resume from, once the server has ended the watch in good order; none after a flood. */
  private async watch(fromVersion: string): Promise<string | undefined> {
    const watchSeconds = Math.max(
      WATCH_SECONDS,
      (this.collection.peers ?? 0) * WATCH_SECONDS_PER_PEER,
    );
    const seconds = Math.round(watchSeconds * (1 + Math.random() / 2));
    const startedMs = performance.now();
    const interrupt = (this.interrupt = new AbortController());
    const deadline = setTimeout(
      () => interrupt.abort(new Error('the watch fell silent')),
      seconds * 1000 + GRACE_MS,
    );
    let version = fromVersion;
    let room = this.collection.maxLengthPerWatch ?? Infinity;
    try {
      const { status, body } = await this.api.stream({
        path: this.pathWith({
          watch: 'true',
          resourceVersion: version,
          allowWatchBookmarks: 'true',
          timeoutSeconds: String(seconds),
        }),
        accept: this.accept('PartialObjectMetadata'),
        signal: interrupt.signal,
      });
      if (status !== 200) throw new StatusError(status, messageIn(await readText(body)));
      for await (const line of linesOf(body)) {
        if ((room -= line.length) < 0) return undefined;
        version = this.apply(JSON.parse(line) as WatchEvent<T>);
      }
    } finally {
      clearTimeout(deadline);
    }

    if (performance.now() - startedMs < SHORTEST_GOOD_WATCH_MS)
      throw new Error('the watch ended at once');
    this.lastHeardMs = Date.now();
    this.backoff.noteSuccess();
    return version;
  }

  private apply(event: WatchEvent<T>): string {
    if (event.type === 'ERROR')
      throw new StatusError(event.object.code ?? 500, event.object.message);
    const { resourceVersion } = event.object.metadata;
    this.lastHeardMs = Date.now();
    if (event.type === 'DELETED') this.collection.deleted(event.object);
    else if (event.type !== 'BOOKMARK') this.collection.changed(event.object);
    return resourceVersion;
  }

  private async backOff(error: unknown): Promise<void> {
    if (this.isStopped) return;
    this.interrupt = new AbortController();
    await this.backoff.after(error, this.listedCount, this.interrupt.signal);
  }

  private pathWith(parameters: Record<string, string | undefined>): string {
    const { path, fieldSelector, labelSelector } = this.collection;
    const query = new URLSearchParams();
    for (const [key, value] of Object.entries({ fieldSelector, labelSelector, ...parameters })) {
      if (value !== undefined) query.set(key, value);
    }
    return `${path}?${query.toString()}`;
  }

  private accept(metadataKind: string): string | undefined {
    return this.collection.metadataOnly
      ? `application/json;as=${metadataKind};g=meta.k8s.io;v=v1`
      : undefined;
  }
}

function messageIn(statusText: string): string | undefined {
  return (parseJson(statusText) as V1Status | undefined)?.message;
}

async function* linesOf(body: Readable): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let partial = '';
  for await (const chunk of body) {
    const [first = '', ...others] = decoder.decode(chunk as Buffer, { stream: true }).split('\n');
    const lines = [partial + first, ...others];
    partial = lines.pop() ?? '';
    yield* lines.filter((line) => line !== '');
  }
  if (partial !== '') throw new Error('the watch was cut in the middle of an event');
}
