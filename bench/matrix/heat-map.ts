// Drawn without the chart library, which spends some 200 bytes on each of over a thousand tiles.
import { fullNameOf } from './cell-names.ts';
import { COSTS, gridCells, JITTERS_MS, KINDS, ROUND_TRIPS_MS, type Cell } from './cells.ts';
import { TARGETS, type CellResult } from './checks.ts';
import { scoreOf } from './summary.ts';

const UNCHECKED = { upTo: undefined, label: 'no check', colour: '#f3f3f3' };
/** Passes are light and blue, misses dark, orange and crossed: hue alone carries nothing. */
const BANDS = [
  { upTo: 0.5, label: 'up to 0.5', colour: '#cfe5f5' },
  { upTo: 0.9, label: 'to 0.9', colour: '#a6cee9' },
  { upTo: 1, label: 'to 1', colour: '#7ab5dd' },
  { upTo: 1.25, label: 'missed: to 1.25', colour: '#d55e00' },
  { upTo: 2, label: 'to 2', colour: '#9c3400' },
  { upTo: Infinity, label: 'over 2', colour: '#451200' },
];

// In pixels.
const WIDTH = 900;
const TILE = { width: 15, height: 12 };
const GROUP_GAP = 3;
const PANEL = { left: 92, top: 62, width: 202, height: 322, headHeight: 84 };
const PANELS_ACROSS = 4;
const TITLE_CHARACTERS = 36;

const COLUMNS = COSTS.length * KINDS.length;
const ROWS_PER_GROUP = ROUND_TRIPS_MS.length * JITTERS_MS.length;

interface Point {
  readonly x: number;
  readonly y: number;
}

interface Tile extends Point {
  readonly score: number | undefined;
}

/** An SVG document with a panel for each target, and in it a tile for each cell of the grid. */
export function drawHeatMap(results: readonly CellResult[], title: string): string {
  const checksByName = new Map(results.map(({ cell, checks }) => [fullNameOf(cell), checks]));
  const labels = [text({ x: 8, y: 22 }, title, ' font-size="15" font-weight="bold"')];
  const tiles = Object.entries(TARGETS).flatMap(([target, targetTitle], panelAt) => {
    const corner = {
      x: PANEL.left + (panelAt % PANELS_ACROSS) * PANEL.width,
      y: PANEL.top + Math.floor(panelAt / PANELS_ACROSS) * PANEL.height,
    };
    const panel = gridCells().map((cell, at): Tile => {
      const place = placeOf(corner, at);
      if (at < COLUMNS) labels.push(columnLabel(cell, place));
      if (at % COLUMNS === 0 && corner.x === PANEL.left) labels.push(rowLabel(cell, place));
      const checks = checksByName.get(fullNameOf(cell)) ?? [];
      const scores = checks.filter((check) => check.target === target).map(scoreOf);
      return { ...place, score: scores.length > 0 ? Math.max(...scores) : undefined };
    });
    labels.push(heading(corner, targetTitle, panel));
    return panel;
  });

  labels.push(text({ x: 8, y: 44 }, 'Part of the bound used, at worst:'));
  [...BANDS, UNCHECKED].forEach((band, at) => {
    const place = { x: 190 + at * 100 + (at > 3 ? 20 : 0), y: 35 };
    tiles.push({ ...place, score: band.upTo });
    labels.push(text({ x: place.x + TILE.width + 3, y: 44 }, band.label));
  });
  const height = PANEL.top + Math.ceil(Object.keys(TARGETS).length / PANELS_ACROSS) * PANEL.height;
  const key =
    'Rows: workers / round trip / jitter in ms. Columns: cost in ms, and GET, LIST or write.';
  labels.push(text({ x: 8, y: height + 8 }, key));
  const size = `width="${WIDTH}" height="${height + 20}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} viewBox="0 0 ${WIDTH} ${height + 20}" font-family="sans-serif" font-size="10">`,
    `<title>${title}</title><rect ${size} fill="#fff"/>`,
    ...paint(tiles),
    `${labels.join('')}</svg>\n`,
  ].join('\n');
}

/** The grid comes row by row, with the kinds of one cost side by side. */
function placeOf(corner: Point, at: number): Point {
  const [row, column] = [Math.floor(at / COLUMNS), at % COLUMNS];
  const top = corner.y + PANEL.headHeight;
  return {
    x: corner.x + column * TILE.width + Math.floor(column / KINDS.length) * GROUP_GAP,
    y: top + row * TILE.height + Math.floor(row / ROWS_PER_GROUP) * GROUP_GAP,
  };
}

function heading({ x, y }: Point, title: string, panel: readonly Tile[]): string {
  const scores = panel.flatMap(({ score }) => score ?? []);
  const passes = scores.filter((score) => score <= 1).length;
  const lines = title.match(new RegExp(`\\S.{0,${TITLE_CHARACTERS - 1}}(?= |$)`, 'g')) ?? [];
  const count = scores.length > 0 ? `${passes} of ${scores.length} cells pass` : 'Not checked';
  return [
    ...lines.map((line, at) => text({ x, y: y + 14 + 12 * at }, line)),
    text({ x, y: y + 16 + 12 * lines.length }, count, ' font-weight="bold"'),
  ].join('');
}

function columnLabel({ cost, kind }: Cell, { x, y }: Point): string {
  const centred = (above: number, label: string): string =>
    text({ x: x + (TILE.width - 1) / 2, y: y - above }, label, ' text-anchor="middle"');
  const initial = centred(4, kind.charAt(0).toUpperCase());
  return kind === KINDS[1] ? centred(17, String(cost)) + initial : initial;
}

function rowLabel({ workers, roundTripMs, jitterMs }: Cell, { x, y }: Point): string {
  const label = `${workers} / ${roundTripMs} / ${jitterMs}`;
  return text({ x: x - 6, y: y + TILE.height - 3 }, label, ' text-anchor="end"');
}

/** One path for each colour, in which a tile is a short, thick line. */
function paint(tiles: readonly Tile[]): string[] {
  const [width, height] = [TILE.width - 1, TILE.height - 1];
  const path = (colour: string, strokeWidth: number, strokes: readonly string[]): string =>
    `<path stroke="${colour}" stroke-width="${strokeWidth}" d="${strokes.join('')}"/>`;
  const bandOf = ({ score }: Tile): object | undefined =>
    score === undefined ? UNCHECKED : BANDS.find(({ upTo }) => score <= upTo);
  const fills = [UNCHECKED, ...BANDS].map((band) => {
    const strokes = tiles
      .filter((tile) => bandOf(tile) === band)
      .map(({ x, y }) => `M${x + width / 2} ${y}v${height}`);
    return path(band.colour, width, strokes);
  });
  const crosses = tiles
    .filter(({ score = 0 }) => score > 1)
    .map(({ x, y }) => `M${x + 4} ${y + 3}l6 5m0-5l-6 5`);
  return [...fills, path('#fff', 1.3, crosses)];
}

function text({ x, y }: Point, content: string, attributes = ''): string {
  return `<text x="${x}" y="${y}"${attributes}>${content}</text>`;
}
