import { keyChanges } from '../../policy/key-changes.ts';
import type { Policy } from '../../policy/policy.ts';
import { shareChanges, type Share, type ShareChange } from '../../policy/share-changes.ts';
import { printable } from '../../util/printable.ts';
import { tableText, type Column } from './terminal.ts';

const MAX_ROWS = 1000;

const COLUMNS: readonly Column<ShareChange>[] = [
  { title: 'TENANT', cell: ({ name }) => name },
  { title: 'SHARES', cell: sharesText },
  { title: 'BEFORE', isNumber: true, cell: ({ before }) => fractionText(before) },
  { title: 'AFTER', isNumber: true, cell: ({ after }) => fractionText(after) },
  { title: 'CHANGE', cell: changeText },
  { title: 'ALSO CHANGED', cell: ({ otherKeys }) => otherKeys.join(', ') },
];

export function comparison(oldPolicy: Policy, newPolicy: Policy): string {
  let changes = shareChanges(oldPolicy, newPolicy);
  let footer =
    'BEFORE and AFTER are parts of the seats while every listed tenant is busy, and no other.\n';
  if (changes.length > MAX_ROWS) {
    footer += `These are ${MAX_ROWS} of ${changes.length} tenants, with those whose own settings change first.\n`;
    const isEdited = ({ before, after, otherKeys }: ShareChange): number =>
      Number(before?.tenant.shares !== after?.tenant.shares || otherKeys.length > 0);
    changes = changes.sort((a, b) => isEdited(b) - isEdited(a)).slice(0, MAX_ROWS);
  }
  return `${tableText(COLUMNS, changes)}\n${footer}${keyLines(oldPolicy, newPolicy)}`;
}

function keyLines(oldPolicy: Policy, newPolicy: Policy): string {
  const textOf = (value: unknown): string =>
    value === undefined ? 'not set' : typeof value === 'string' ? value : JSON.stringify(value);
  const lines = keyChanges(oldPolicy, newPolicy).map(
    ({ key, before, after }) => `  ${printable(`${key}: ${textOf(before)} -> ${textOf(after)}`)}\n`,
  );
  return lines.length > 0
    ? `\nEach changed value; of a list, the items that go and come:\n${lines.join('')}`
    : '';
}

function sharesText({ before, after }: ShareChange): string {
  const weights = [before, after].flatMap((share) => share?.tenant.shares ?? []);
  return [...new Set(weights)].join(' -> ');
}

function fractionText(share: Share | undefined): string {
  if (share?.fraction === undefined) return share?.tenant.exempt ? 'exempt' : '-';
  return percent(share.fraction);
}

function changeText({ before, after }: ShareChange): string {
  if (before === undefined) return 'added';
  if (after === undefined) return 'removed';
  if (before.fraction === undefined || after.fraction === undefined) return '';
  const factor = (after.fraction / before.fraction).toFixed(2);
  return factor === '1.00' ? '' : `x${factor}`;
}

/** With enough digits for one tenant among thousands. */
function percent(fraction: number): string {
  const value = 100 * fraction;
  return `${value >= 1 ? value.toFixed(1) : value.toPrecision(2)}%`;
}
