import { escapeUTF8 as escape } from 'entities';
import type { UsageReport } from '../tally.ts';
import { figure, timeOf } from './words.ts';

/** Okabe and Ito's colours, which the colour-blind can tell apart. The last is for all other tenants. */
const COLOURS = ['#0072b2', '#e69f00', '#009e73', '#cc79a7', '#56b4e9', '#d55e00', '#999999'];
const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [860, 280, 56, 12, 28];

/** Stacked bars of the work in each step, by tenant, with a legend. Gaps are shaded. */
export function chartOf({ tenants, series, stepSeconds, since, until, gaps }: UsageReport): string {
  const named = tenants.slice(0, COLOURS.length - 1).map(({ tenant }) => tenant);
  const names = tenants.length > named.length ? [...named, 'all others'] : named;
  const stacks = series.map(({ at, workSeconds }) => {
    const parts = names.map(() => 0);
    for (const [tenant, seconds] of Object.entries(workSeconds)) {
      const index = named.includes(tenant) ? named.indexOf(tenant) : named.length;
      parts[index] = (parts[index] ?? 0) + seconds;
    }
    return { at, parts };
  });
  const stepMs = stepSeconds * 1000;
  const starts = series.map(({ at }) => Date.parse(at));
  const firstMs = Math.min(Date.parse(since), ...starts);
  const lastMs = Math.max(Date.parse(until), ...starts.map((atMs) => atMs + stepMs));
  const most = Math.max(
    1e-6,
    ...stacks.map(({ parts }) => parts.reduce((sum, part) => sum + part, 0)),
  );
  const x = (atMs: number): number =>
    LEFT + ((atMs - firstMs) / (lastMs - firstMs)) * (WIDTH - LEFT);
  const y = (seconds: number): number =>
    HEIGHT - BOTTOM - (seconds / most) * (HEIGHT - BOTTOM - TOP);
  const box = (
    sinceMs: number,
    untilMs: number,
    low: number,
    high: number,
    colour: string,
    title: string,
  ): string =>
    `<rect x="${x(sinceMs).toFixed(1)}" width="${(x(untilMs) - x(sinceMs)).toFixed(1)}" y="${y(high).toFixed(1)}" ` +
    `height="${(y(low) - y(high)).toFixed(1)}" fill="${colour}"><title>${escape(title)}</title></rect>`;

  const shades = gaps.map((gap) =>
    box(Date.parse(gap.since), Date.parse(gap.until), 0, most, '#f0f0f0', 'No data'),
  );
  const bars = stacks.flatMap(({ at, parts }) => {
    let low = 0;
    return parts.map((seconds, index) => {
      const title = `${names[index]}: ${figure(seconds)} s from ${timeOf(at)}`;
      return box(
        Date.parse(at),
        Date.parse(at) + 0.92 * stepMs,
        low,
        (low += seconds),
        COLOURS[index] ?? '',
        title,
      );
    });
  });
  const levels = [0, most / 2, most].map(
    (seconds) =>
      `<path d="M${LEFT} ${y(seconds)}H${WIDTH}" stroke="#ccc"/>` +
      `<text x="${LEFT - 6}" y="${y(seconds) + 4}" text-anchor="end">${figure(seconds)}</text>`,
  );
  const times = ['start', 'middle', 'end'].map((anchor, index) => {
    const atMs = firstMs + ((lastMs - firstMs) * index) / 2;
    return `<text x="${x(atMs)}" y="${HEIGHT - 8}" text-anchor="${anchor}">${timeOf(new Date(atMs).toISOString()).slice(0, 16)}</text>`;
  });
  const legend = names.map(
    (name, index) => `<li><i style="background:${COLOURS[index]}"></i>${escape(name)}</li>`,
  );
  return `<svg viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="Work over time, by tenant" font-size="12" fill="#555">
${[...shades, ...levels, ...bars, ...times].join('')}</svg>
<ul class="legend">${legend.join('')}</ul>`;
}
