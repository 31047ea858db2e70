import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { describe, it } from 'node:test';
import {
  alertRules,
  ALERTS_PATH,
  missingFromScrape,
  panelQueries,
} from '../support/deploy/monitoring.ts';
import { locatePrometheus } from '../support/prometheus.ts';
import { scratchFolder } from '../support/scratch.ts';

const MINUTES = 60;
const steady = (value: number) => `${value}+0x${MINUTES}`;
const perSecond = (rate: number) => `0+${rate * 60}x${MINUTES}`;
/** `before` for 50 minutes, then `after`: a fault that has passed when the rules are judged. */
const passing = (before: number, after: number) => `${before}+0x49 ${after}+0x10`;

const waits = (labels: string, meanSeconds: number) => ({
  [`request_wait_duration_seconds_sum{${labels}}`]: perSecond(10 * meanSeconds),
  [`request_wait_duration_seconds_count{${labels}}`]: perSecond(10),
});
const tenant = (name: string, waitSeconds: number, used: number, instance = 'a') => {
  const labels = `tenant="${name}",instance="${instance}"`;
  return {
    ...waits(labels, waitSeconds),
    [`share_used_ratio{${labels}}`]: steady(used),
    [`share_owed_ratio{${labels}}`]: steady(0.3),
  };
};
const plane = (job: string, waitSeconds: number[], seatsInUse: number) => ({
  ...Object.assign({}, ...waitSeconds.map((wait, i) => waits(`job="${job}",tenant="${i}"`, wait))),
  [`current_executing_seats{job="${job}",tenant="0",instance="a"}`]: steady(seatsInUse / 2),
  [`current_executing_seats{job="${job}",tenant="1",instance="b"}`]: steady(seatsInUse / 2),
  [`seat_limit{job="${job}",instance="a"}`]: steady(5),
  [`seat_limit{job="${job}",instance="b"}`]: steady(5),
});

/** For each alert: series that must raise it beside ones that must not, then the labels of each. */
const CASES = {
  EvenkeelTenantStarved: [
    {
      ...tenant('starved', 3, 0.05),
      ...tenant('flooding', 3, 0.6),
      ...tenant('flooding', 3, 0.01, 'b'),
      ...tenant('quiet', 0, 0.01),
      ...tenant('shut-out', 0, 0),
      'request_wait_duration_seconds_count{tenant="shut-out",instance="a"}': steady(0),
      'rejected_requests_total{tenant="shut-out",instance="a",reason="time-out"}': perSecond(1),
      'rejected_requests_total{tenant="quiet",instance="a",reason="rate-limit"}': perSecond(1),
    },
    { tenant: 'shut-out' },
    { tenant: 'starved' },
  ],
  EvenkeelTenantFlooding: [
    {
      'over_share{tenant="flooding",instance="a"}': steady(1),
      'over_share{tenant="flooding",instance="b"}': steady(0),
      'over_share{tenant="burst"}': '0+0x56 1+0x3',
    },
    { tenant: 'flooding' },
  ],
  EvenkeelTenantRefused: [
    {
      'rejected_requests_total{tenant="full",instance="a",reason="queue-full"}': perSecond(1),
      'rejected_requests_total{tenant="braked",instance="a",reason="brake"}': perSecond(1),
      'rejected_requests_total{tenant="once",instance="a",reason="queue-full"}': passing(0, 500),
    },
    { tenant: 'full' },
  ],
  EvenkeelOutsideLoad: [
    {
      'outside_load_detected{job="loaded",instance="a"}': steady(1),
      'outside_load_detected{job="over"}': passing(1, 0),
    },
    { job: 'loaded' },
  ],
  EvenkeelCertificateRejected: [
    {
      'serving_certificate_last_reload_successful{job="bad",instance="a"}': steady(0),
      'serving_certificate_last_reload_successful{job="mended"}': passing(0, 1),
    },
    { job: 'bad' },
  ],
  EvenkeelObjectsOutOfDate: [
    {
      'unwritable_objects{job="stuck",owner="proxy",instance="a"}': steady(2),
      'unwritable_objects{job="quota",owner="tenant"}': steady(2),
      'unwritable_objects{job="mended",owner="proxy"}': passing(1, 0),
    },
    { job: 'stuck', owner: 'proxy' },
  ],
  EvenkeelTenantConfined: [
    {
      'confined_subjects{tenant="held",instance="a"}': steady(1),
      'confined_subjects{tenant="released"}': passing(1, 0),
    },
    { tenant: 'held' },
  ],
  EvenkeelDirectTrafficProblem: [
    {
      'direct_traffic_problem{job="blind",instance="a"}': steady(1),
      'direct_traffic_problem{job="starting"}': passing(0, 1),
    },
    { job: 'blind' },
  ],
  EvenkeelPolicyRejected: [
    {
      'policy_last_reload_successful{job="bad",instance="a"}': steady(0),
      'policy_last_reload_successful{job="bad",instance="b"}': steady(1),
      'policy_last_reload_successful{job="mended"}': passing(0, 1),
    },
    { job: 'bad' },
  ],
  EvenkeelTenantPolicyRejected: [
    {
      'tenant_policy_last_reload_successful{tenant="bad"}': steady(0),
      'tenant_policy_last_reload_successful{tenant="editing"}': passing(1, 0),
    },
    { tenant: 'bad' },
  ],
  EvenkeelPolicyStale: [
    {
      'source_last_heard_timestamp_seconds{source="policy",instance="a"}': steady(0),
      'source_last_heard_timestamp_seconds{source="policy",instance="b"}': perSecond(1),
      'source_last_heard_timestamp_seconds{source="namespaces",instance="a"}': perSecond(1),
    },
    { source: 'policy' },
  ],
  EvenkeelServerUnhealthy: [
    {
      'upstream_healthy{server="down"}': steady(0),
      'upstream_healthy{server="back"}': passing(0, 1),
      'upstream_healthy{server="restarting"}': '1+0x58 0 0',
    },
    { server: 'down' },
  ],
  EvenkeelServerMissing: [
    {
      'upstream_healthy{job="lost",server="a",instance="a"}': steady(1),
      'upstream_healthy{job="lost",server="b",instance="a"}': '1+0x40 stale',
      'upstream_healthy{job="upgraded",server="old"}': '1+0x40 stale',
      'upstream_healthy{job="upgraded",server="new"}': '_x30 1+0x30',
      'upstream_healthy{job="fewer-replicas",server="a",instance="a"}': steady(1),
      'upstream_healthy{job="fewer-replicas",server="a",instance="b"}': '1+0x40 stale',
    },
    { job: 'lost' },
  ],
  EvenkeelRequestsFailing: [
    {
      'failed_requests_total{job="failing",tenant="a"}': perSecond(1),
      'dispatched_requests_total{job="failing",tenant="a"}': perSecond(10),
      'failed_requests_total{job="well",tenant="a"}': perSecond(1),
      'dispatched_requests_total{job="well",tenant="a"}': perSecond(10),
      'dispatched_requests_total{job="well",tenant="b"}': perSecond(90),
    },
    { job: 'failing' },
  ],
  EvenkeelControlPlaneNeedsCapacity: [
    {
      ...plane('outgrown', [1, 1], 10),
      ...plane('one-flood', [5, 0.01], 10),
      ...plane('at-their-ceilings', [1, 1], 2),
    },
    { job: 'outgrown' },
  ],
  EvenkeelCertificateExpiring: [
    {
      'serving_certificate_expiration_timestamp_seconds{job="soon"}': steady(6 * 86_400),
      'serving_certificate_expiration_timestamp_seconds{job="later"}': steady(8 * 86_400),
    },
    { job: 'soon' },
  ],
  EvenkeelReplicaOutOfSync: [
    {
      'replica_group_last_sync_timestamp_seconds{instance="deaf"}': steady(0),
      'replica_group_last_sync_timestamp_seconds{instance="well"}': perSecond(1),
    },
    { instance: 'deaf' },
  ],
  EvenkeelAbsent: [{ seat_limit: '10+0x30' }, {}],
};

function promtoolTestOf({ alert, labels, annotations }) {
  const [series, ...raisedFor] = CASES[alert];
  const firing = raisedFor.map((own) => ({
    exp_labels: { ...labels, ...own },
    exp_annotations: JSON.parse(
      JSON.stringify(annotations).replaceAll(/{{ \$labels\.(\w+) }}/g, (_, label) => own[label]),
    ),
  }));
  return {
    interval: '1m',
    input_series: Object.entries(series).map(([name, values]) => ({
      series: `evenkeel_${name}`,
      values,
    })),
    alert_rule_test: [
      { alertname: alert, eval_time: '3m', exp_alerts: [] },
      { alertname: alert, eval_time: `${MINUTES}m`, exp_alerts: firing },
    ],
  };
}

// test/e2e/chart.test.ts holds the metrics and labels against a running proxy.
describe('the alerts and the dashboard', () => {
  function promtool(t, verb: string, content: object) {
    const path = scratchFolder(t).write('input.yaml', JSON.stringify(content));
    const run = spawnSync(locatePrometheus('promtool'), [verb, 'rules', path], {
      encoding: 'utf8',
    });
    assert.equal(run.status, 0, run.stdout + run.stderr);
  }

  it('raise each alert for its fault, once that lasts, and for nothing else', (t) => {
    promtool(t, 'test', { rule_files: [ALERTS_PATH], tests: alertRules.map(promtoolTestOf) });
  });

  it('draw each panel from valid PromQL', (t) => {
    const rules = panelQueries.map(({ expr }, i) => ({
      record: `panel_${i}`,
      expr: expr.replaceAll('$__rate_interval', '1m'),
    }));
    promtool(t, 'check', { groups: [{ name: 'dashboard', rules }] });
  });

  it('are found wanting by a scrape that lacks a metric or a label', () => {
    const missing = missingFromScrape(
      'evenkeel_upstream_healthy{host="a"} 1\nevenkeel_current_watches 0\n',
    );
    assert.ok(missing.includes('evenkeel_seat_limit'));
    assert.ok(missing.includes('evenkeel_current_watches{tenant}'));
    assert.ok(missing.some((text) => /^server in .*upstream_healthy/.test(text)));
  });
});
