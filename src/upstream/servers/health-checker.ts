import { messageOf } from '../../util/errors.ts';
import type { ApiServer, Health } from './api-server.ts';

export interface CheckTimes {
  readonly intervalMs: number;
  readonly timeoutMs: number;
}

export const CHECK_TIMES: CheckTimes = { intervalMs: 1000, timeoutMs: 3000 };
/** Checks in a row that time out, with no response to anyone meanwhile. */
const SILENT_CHECKS = 2;

export interface CheckListener {
  checked(health: Health, cause: string): void;
  /** It is frozen or cut off, so its connections will neither answer nor close. */
  fellSilent(): void;
}

/** Asks one server for `/readyz`, one check at a time. */
export class ServerChecker {
  /** Unset while a check is under way. */
  private timer: NodeJS.Timeout | undefined;
  private mayHurry = true;
  private silentChecks = 0;
  private isStopped = false;

  constructor(
    private readonly server: ApiServer,
    private readonly times: CheckTimes,
    private readonly listener: CheckListener,
  ) {
    void this.check();
  }

  /** Brings one check forward. Callers can make requests fail, so never two in a row. */
  hurry(): void {
    if (this.timer === undefined || !this.mayHurry || this.server.health !== 'ready') return;
    this.mayHurry = false;
    void this.check();
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  private async check(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    const earlierResponses = this.server.responses;
    const startedMs = performance.now();
    const { health, cause } = await this.ask();
    if (this.isStopped) return;

    const hasWaited = performance.now() - startedMs > this.times.timeoutMs / 2;
    const isSilent =
      health === 'unreachable' && hasWaited && this.server.responses === earlierResponses;
    this.silentChecks = isSilent ? this.silentChecks + 1 : 0;
    this.timer = setTimeout(() => {
      this.mayHurry = true;
      void this.check();
    }, this.times.intervalMs).unref();
    this.listener.checked(health, cause);
    if (this.silentChecks >= SILENT_CHECKS) this.listener.fellSilent();
  }

  private async ask(): Promise<{ health: Health; cause: string }> {
    const check = { method: 'GET', path: '/readyz', timeoutMs: this.times.timeoutMs } as const;
    try {
      const { status } = await this.server.client.request(check);
      return { health: status === 200 ? 'ready' : 'unready', cause: `/readyz answered ${status}` };
    } catch (error) {
      return { health: 'unreachable', cause: messageOf(error) };
    }
  }
}
