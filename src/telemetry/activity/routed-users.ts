import { LRUCache } from 'lru-cache';
import type { UserInfo } from '../../kube/user-info.ts';

/** Two periods outlast the time for which a sample of the server's requests waits for all replicas' reports. */
const PERIOD_MS = 6000;
const MAX_KNOWN_BYTES = 8 * 1024 * 1024;
const MAX_USERS_PER_PERIOD = 50_000;

/** The users whose requests this replica has lately sent, to tell those from the ones that go direct. */
export class RoutedUsers {
  private readonly open = new Map<string, number>();
  /** The most that each had open at once, in this period and in the last. */
  private peaks = [new Map<string, number>(), new Map<string, number>()] as const;
  private readonly known = new LRUCache<string, UserInfo>({
    maxSize: MAX_KNOWN_BYTES,
    sizeCalculation: (user) => 2 * JSON.stringify(user).length,
  });

  constructor() {
    setInterval(() => (this.peaks = [new Map(this.open), this.peaks[0]]), PERIOD_MS).unref();
  }

  /** `name` is the user as the API server's APF sees it: any impersonated one. */
  started(name: string, caller: UserInfo | undefined): void {
    const [peaks] = this.peaks;
    const open = (this.open.get(name) ?? 0) + 1;
    const peak = peaks.get(name);
    this.open.set(name, open);
    if (open > (peak ?? 0) && peaks.size < MAX_USERS_PER_PERIOD) peaks.set(name, open);
    if (peak === undefined && caller) this.known.set(caller.username, caller);
  }

  ended(name: string): void {
    const open = (this.open.get(name) ?? 1) - 1;
    if (open === 0) this.open.delete(name);
    else this.open.set(name, open);
  }

  peakOf(name: string): number {
    return Math.max(...this.peaks.map((peaks) => peaks.get(name) ?? 0));
  }

  /** Highest first. */
  allPeaks(): [name: string, requests: number][] {
    const names = new Set(this.peaks.flatMap((peaks) => [...peaks.keys()]));
    return Array.from(names, (name): [string, number] => [name, this.peakOf(name)]).sort(
      ([, a], [, b]) => b - a,
    );
  }

  userNamed(name: string): UserInfo | undefined {
    return this.known.peek(name);
  }
}
