import type { ClientHttp2Session, ClientHttp2Stream } from 'node:http2';

const KIB = 1024;
/** client-go's. A stream moves one window in each round trip. */
export const WIDE_WINDOW_BYTES = 4 * KIB * KIB;
const NARROW_WINDOW_BYTES = 64 * KIB;
const MAX_UNREAD_BYTES = 32 * KIB * KIB;
const CHECK_INTERVAL_MS = 25;

/**
 * The flow-control window of all watches. A wide one makes initial events fast from far away, but the
 * server fills it even for a watch that is paused. So it narrows while paused watches hold too much.
 */
export class WatchWindow {
  bytes = WIDE_WINDOW_BYTES;
  readonly sessions = new Set<ClientHttp2Session>();
  private readonly paused = new Set<ClientHttp2Stream>();
  private timer: NodeJS.Timeout | undefined;

  get isNarrow(): boolean {
    return this.bytes === NARROW_WINDOW_BYTES;
  }

  pause(stream: ClientHttp2Stream): void {
    this.paused.add(stream.pause());
    this.timer ??= setInterval(() => this.check(), CHECK_INTERVAL_MS).unref();
  }

  private check(): void {
    let unreadBytes = 0;
    for (const stream of this.paused) {
      if (stream.destroyed || !stream.isPaused()) this.paused.delete(stream);
      else unreadBytes += stream.readableLength;
    }
    if (unreadBytes > MAX_UNREAD_BYTES) this.resize(NARROW_WINDOW_BYTES);
    else if (unreadBytes < MAX_UNREAD_BYTES / 2) this.resize(WIDE_WINDOW_BYTES);
    if (this.paused.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }

  private resize(bytes: number): void {
    if (bytes === this.bytes) return;
    this.bytes = bytes;
    for (const session of this.sessions)
      if (!session.destroyed) session.settings({ initialWindowSize: bytes });
  }
}
