import { X509Certificate } from 'node:crypto';
import type { Registry } from 'prom-client';
import type { Admission } from '../admission/admission.ts';
import { Brakes } from '../admission/brakes/brakes.ts';
import { expiryMs } from '../util/pem.ts';
import { BreakGlassToken } from '../auth/token/break-glass-token.ts';
import { Authenticator, type AuthenticatorOptions } from '../auth/authenticator.ts';
import { OperatorAuthorizer } from '../auth/operator-authorizer.ts';
import { AnswerPacer } from '../auth/answer-pacer.ts';
import { operatorActions } from '../operator/actions.ts';
import { Reports, type GroupView } from '../operator/reports.ts';
import { OperatorRoutes } from '../operator/routes.ts';
import type { TenantRow } from '../operator/shares.ts';
import type { ServingTls } from '../server/tls/serving-certificate.ts';
import { AccessLog } from '../telemetry/access-log.ts';
import { Activity } from '../telemetry/activity/activity.ts';
import { LineWriter } from '../telemetry/line-writer.ts';
import { addMetric } from '../telemetry/metrics.ts';
import { explain } from '../tenancy/explain/explain.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';

const LAST_LINES_MS = 2000;

export interface OperatorFlags {
  readonly operatorTokenFile?: string;
  readonly accessLog?: string;
}

interface Surroundings extends Omit<AuthenticatorOptions, 'breakGlass'> {
  readonly tenancy: Tenancy;
  readonly admission: Admission;
}

/** What the operator sees and steers the proxy by. */
export class Controls {
  /** Made here, as it must know the break-glass token in order never to pass it on. */
  readonly authenticator: Authenticator;
  readonly brakes: Brakes;
  readonly activity: Activity;
  readonly accessLog: AccessLog | undefined;
  readonly routes: OperatorRoutes;
  readonly pacer = new AnswerPacer();
  private readonly reports: Reports;
  private readonly writer: LineWriter | undefined;

  constructor(flags: OperatorFlags, { tenancy, admission, ...identity }: Surroundings) {
    const { log } = identity;
    const { operatorTokenFile: tokenFile, accessLog: logFile } = flags;
    const breakGlass = tokenFile === undefined ? undefined : new BreakGlassToken(tokenFile, log);
    const authenticator = (this.authenticator = new Authenticator({ ...identity, breakGlass }));
    const brakes = (this.brakes = new Brakes(log));
    const activity = (this.activity = new Activity(admission));
    const reports = (this.reports = new Reports({ activity, brakes, admission, tenancy }));
    this.writer = logFile === undefined ? undefined : new LineWriter(logFile, log);
    this.accessLog = this.writer && new AccessLog(this.writer);
    this.routes = new OperatorRoutes({
      authenticator,
      authorizer: new OperatorAuthorizer({ ...identity, breakGlass }),
      tenancy,
      reports,
      actions: operatorActions({
        reports,
        brakes,
        explain: (query) => explain(tenancy, query),
      }),
      pacer: this.pacer,
      accessLog: this.accessLog,
      log,
    });
  }

  joinGroup(group: GroupView): void {
    this.reports.group = group;
  }

  addMetrics(registry: Registry, servingTls: ServingTls): void {
    const ofTenants = (
      name: string,
      help: string,
      read: (row: TenantRow) => number | boolean,
    ): void =>
      addMetric(registry, 'gauge', name, help, () =>
        Array.from(this.reports.activeRows().values(), (row) => ({
          labels: { tenant: row.tenant },
          value: Number(read(row)),
        })),
      );
    ofTenants(
      'share_owed_ratio',
      'Part by weight among the active tenants.',
      (row) => row.shareOwed,
    );
    ofTenants(
      'share_used_ratio',
      'Part of the work that the active tenants cause.',
      (row) => row.shareUsed,
    );
    ofTenants(
      'over_share',
      '1 while the server is full and it causes more work than it is owed.',
      (row) => row.overShare,
    );
    ofTenants('observe_mode', '1 in observe mode.', (row) => row.mode === 'observe');
    addMetric(
      registry,
      'gauge',
      'brakes_active',
      'Brakes in force.',
      () => this.brakes.list().length,
    );
    addMetric(
      registry,
      'counter',
      'access_log_dropped_lines_total',
      'Lines that the access log had no room for.',
      () => this.writer?.droppedLines ?? 0,
    );
    addMetric(
      registry,
      'gauge',
      'serving_certificate_expiration_timestamp_seconds',
      'When the serving certificate expires.',
      () => expiryMs(new X509Certificate(servingTls.options.cert as string)) / 1000,
    );
  }

  async writeLastLines(): Promise<void> {
    await this.writer?.drain(LAST_LINES_MS);
  }
}
