// The demo's `demo-traffic`: a runaway controller of one team beside a quiet user of another.
import { readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { headersFor } from '../load/load-runner.ts';
import { ask, openTransport } from '../load/transport.ts';

interface Team {
  readonly namespace: string;
  readonly token: string;
}

export interface TrafficPlan {
  readonly url: string;
  readonly ca: string;
  readonly noisy: Team;
  readonly quiet: Team;
}

const LIFETIME_MS = 10 * 60_000;
const REPORT_MS = 2000;
const LISTS_IN_FLIGHT = 50;
const NOISY_PAUSE_MS = 50;
const QUIET_PAUSE_MS = 100;

const plan = JSON.parse(readFileSync(process.argv[2] ?? '', 'utf8')) as TrafficPlan;
const route = { origin: plan.url, pathPrefix: '', tls: { ca: plan.ca } };

/** Heeds no `Retry-After`, as a runaway does not. */
class Loop {
  private readonly transport = openTransport(route, 'http2');
  private served = 0;
  private refused = 0;
  private servedMs = 0;

  constructor(
    private readonly team: Team,
    private readonly userAgent: string,
    private readonly subpath: string,
  ) {}

  async run(pauseMs: number): Promise<never> {
    const path = `/api/v1/namespaces/${this.team.namespace}${this.subpath}`;
    const headers = { ...headersFor(this.team.token, true), 'user-agent': this.userAgent };
    for (;;) {
      const startMs = performance.now();
      const { status } = await ask(this.transport, { method: 'GET', path }, headers);
      if (status === 200) {
        this.served++;
        this.servedMs += performance.now() - startMs;
      } else {
        this.refused++;
      }
      await delay(pauseMs);
    }
  }

  takeReport(): string {
    const mean = this.served > 0 ? ` in ${Math.round(this.servedMs / this.served)} ms each` : '';
    const report = `${this.team.namespace}: ${this.served} served${mean}, ${this.refused} refused`;
    this.served = this.refused = this.servedMs = 0;
    return report;
  }
}

const noisy = new Loop(plan.noisy, 'runaway-operator/v0.3.1', '/secrets');
const quiet = new Loop(plan.quiet, 'status-page/v2.0.0', '');
setInterval(
  () => process.stdout.write(`${noisy.takeReport()}; ${quiet.takeReport()}\n`),
  REPORT_MS,
);
setTimeout(() => process.exit(), LIFETIME_MS);
const loops = Array.from({ length: LISTS_IN_FLIGHT }, () => noisy.run(NOISY_PAUSE_MS));
await Promise.all([...loops, quiet.run(QUIET_PAUSE_MS)]).catch((error: unknown) => {
  process.stderr.write(`demo-traffic ends, as the demo does not answer: ${String(error)}\n`);
  process.exit(1);
});
