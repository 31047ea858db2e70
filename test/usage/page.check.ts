// Opens the report in Chromium, which must be on $PATH: npm run test:browser
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { it } from 'node:test';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { usageHtml } from '../../src/usage/output/html.ts';
import { scratchFolder } from '../support/scratch.ts';
import { hostileReport, MARKUP } from './hostile-report.ts';

it("shows the conclusion first and callers' text as text, loads nothing, and fits a phone", async (t) => {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], {
    encoding: 'utf8',
  }).trim();
  const browser = await chromium.launch({ executablePath, args: ['--disable-quic'] });
  t.after(() => browser.close());
  const page = await browser.newPage();
  const [requests, complaints] = [[], []];
  page
    .on('request', (request) => requests.push(request.url()))
    .on('console', (message) => complaints.push(message.text()));
  const url = pathToFileURL(scratchFolder(t).write('usage.html', usageHtml(hostileReport()))).href;
  await page.goto(url);

  assert.deepEqual(
    [requests, complaints, await page.title()],
    [[url], [], 'Who used the control plane'],
  );
  assert.match(await page.locator('h1 + p').innerText(), /^team-0 used the most/);
  assert.equal(await page.locator('script, img').count(), 0);
  assert.ok((await page.locator('td').allInnerTexts()).includes(MARKUP));
  assert.match(await page.locator('table').last().innerText(), /set the brake[^]*overloaded/);
  const heights = await page
    .locator('svg rect[fill="#0072b2"]')
    .evaluateAll((bars) => bars.map((bar) => bar.getBoundingClientRect().height));
  assert.ok(
    heights.length === 66 && Math.max(...heights) > 150 && Math.min(...heights) < 10,
    String(heights),
  );
  for (const width of [1280, 375]) {
    await page.setViewportSize({ width, height: 800 });
    assert.ok(
      await page.evaluate('document.documentElement.scrollWidth <= innerWidth'),
      `${width}`,
    );
  }
});
