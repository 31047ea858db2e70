import assert from 'node:assert/strict';
import { it } from 'node:test';
import { jsonText } from '../../src/cli/output/terminal.ts';
import { usageTable } from '../../src/cli/output/usage-table.ts';
import { usageCsv } from '../../src/usage/output/csv.ts';
import { usageHtml } from '../../src/usage/output/html.ts';
import { hostileReport, NAMES } from './hostile-report.ts';

const report = hostileReport();

it("keeps callers' text from driving a terminal, in all four forms", () => {
  for (const text of [
    usageTable(report, 20),
    jsonText(report),
    usageCsv(report),
    usageHtml(report),
  ])
    assert.doesNotMatch(text.replaceAll('\n', ''), /\p{C}/u);
  assert.deepEqual(
    JSON.parse(jsonText(report))
      .tenants.map(({ users }) => users[0].user)
      .sort(),
    NAMES.toSorted(),
  );
  assert.doesNotMatch(usageHtml(report), /<script|<img/);
});

it('starts no cell with a formula, whether commas or semicolons part them', () => {
  const csv = usageCsv(report);
  assert.equal(csv.trimEnd().split('\n').length, 1 + 4 * NAMES.length);
  assert.doesNotMatch(csv, /[,;]["\s]*[=+@-]/);
  assert.match(csv, /^user,team-1,"'=HYPERLINK\(""x""\)",3300,0,/m);
});

it('opens the table with its conclusion, and ends it with the gaps', () => {
  assert.match(
    usageTable(report, 3),
    /^From .*\nteam-0 used the most: 50% .* overloaded once, by team-0\.\n[^]*\nNo data from 2030-01-01 00:00:00 to 2030-01-01 00:30:00 UTC\.\n$/,
  );
});
