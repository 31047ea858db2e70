import { type EChartsOption, init } from 'echarts';
import { formatNumber } from './format.ts';

export interface Line {
  readonly name: string;
  readonly color: string;
  readonly isBold?: boolean;
  readonly isDashed?: boolean;
  readonly points: readonly (readonly [atMs: number, value: number | null])[];
}

export function overTime(
  text: string,
  subtext: string,
  scale: 'log' | 'value',
  lines: readonly Line[],
): EChartsOption {
  return {
    title: { text, subtext },
    xAxis: {
      type: 'value',
      max: 'dataMax',
      axisLabel: { formatter: (s) => `${formatNumber(s)} s` },
    },
    yAxis: { type: scale },
    series: lines.map(({ name, color, isBold, isDashed, points }) => ({
      type: 'line',
      name,
      color,
      symbol: 'none',
      connectNulls: true,
      lineStyle: { width: isBold ? 3 : 1.5, type: isDashed ? 'dashed' : 'solid' },
      data: points.map(([atMs, value]) => [atMs / 1000, value]),
    })),
  };
}

/** Gives an SVG document. */
export function render({ title, ...option }: EChartsOption): string {
  const chart = init(null, null, { renderer: 'svg', ssr: true, width: 860, height: 380 });
  chart.setOption({
    animation: false,
    backgroundColor: '#ffffff',
    title: Object.assign({ left: 8, top: 8 }, title),
    legend: { bottom: 8 },
    grid: { left: 64, right: 28, top: 84, bottom: 68 },
    ...option,
  });
  const svg = chart.renderToSVGString();
  chart.dispose();
  return svg;
}
