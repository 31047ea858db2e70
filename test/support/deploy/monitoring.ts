import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { CHART_PATH } from '../../../deploy/render.ts';

export const ALERTS_PATH = join(CHART_PATH, 'files/alerts.yaml');
const DASHBOARD_PATH = join(CHART_PATH, 'files/dashboard.json');

export const alertGroups = parse(readFileSync(ALERTS_PATH, 'utf8')).groups;
export const alertRules = alertGroups.flatMap(({ rules }) => rules);
export const dashboard = JSON.parse(readFileSync(DASHBOARD_PATH, 'utf8'));
export const panelQueries = dashboard.panels.flatMap(({ targets = [] }) => targets);

/** Prometheus adds these to what the proxy serves. */
const TARGET_LABELS = ['job', 'instance', 'pod'];

const captured = (text: string, pattern: RegExp) =>
  [...text.matchAll(pattern)].map(([, first]) => first);

/** Each PromQL expression, with the labels that its text or legend reads from the result. */
function queries() {
  return [
    ...alertRules.map(({ expr, annotations }) => ({
      expr,
      shown: captured(JSON.stringify(annotations), /\$labels\.(\w+)/g),
    })),
    ...panelQueries.map(({ expr, legendFormat }) => ({
      expr,
      shown: captured(legendFormat, /{{(\w+)}}/g),
    })),
    ...dashboard.templating.list
      .filter(({ type }) => type === 'query')
      .map(({ query }) => ({ expr: query, shown: captured(query, /(\w+)\)$/g) })),
  ];
}

/** The metrics and labels that the alerts and the dashboard use, but this scrape has no sample of. */
export function missingFromScrape(scrape: string): string[] {
  const labelsByMetric = new Map<string, string[]>();
  for (const [, metric, labels = ''] of scrape.matchAll(/^(\w+)({.*})? /gm)) {
    labelsByMetric.set(metric, [...TARGET_LABELS, ...captured(labels, /(\w+)="/g)]);
  }
  const missing = new Set<string>();
  for (const { expr, shown } of queries()) {
    const selectors = [...expr.matchAll(/(evenkeel_\w+)({.*?})?/g)];
    if (selectors.length === 0) missing.add(`any metric in ${expr}`);
    for (const [, metric, matchers = ''] of selectors) {
      const labels = labelsByMetric.get(metric);
      if (!labels) missing.add(metric);
      for (const label of captured(matchers, /(\w+)[=!]/g)) {
        if (labels?.includes(label) === false) missing.add(`${metric}{${label}}`);
      }
    }
    const offered = selectors.flatMap(([, metric]) => labelsByMetric.get(metric) ?? []);
    const grouped = captured(expr, /\b(?:by|without|on|ignoring) \((.*?)\)/g);
    for (const label of [...shown, ...grouped.flatMap((list) => list.split(', '))]) {
      if (!offered.includes(label)) missing.add(`${label} in ${expr}`);
    }
  }
  return [...missing];
}
