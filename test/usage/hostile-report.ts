import { noAmounts } from '../../src/usage/rows.ts';
import { Tally } from '../../src/usage/tally.ts';
import { overloadOf } from '../../src/usage/timeline.ts';

export const MARKUP =
  '</td></title><script>document.title="run"</script><img src=x onerror=alert(1)>';
export const NAMES = [
  MARKUP,
  '=HYPERLINK("x")',
  ' +1',
  '-1',
  '@SUM(A1)',
  'a;=1',
  'a,"b"\nc',
  '\x1b[2J\u202e',
  'w'.repeat(200),
];

/** Six hours of nine tenants, with a gap, an overload and callers who write what they like. */
export function hostileReport() {
  const tally = new Tally();
  const startMs = Date.UTC(2030, 0, 1);
  const at = (minute: number) => startMs + minute * 60_000;
  const rowOf = (name: string, index: number, workSeconds: number) => ({
    ...noAmounts(),
    tenant: `team-${index}`,
    user: name,
    userAgent: name,
    kind: name,
    requests: 10,
    workSeconds,
  });
  for (let minute = 30; minute < 360; minute++)
    NAMES.forEach((name, index) =>
      tally.add(
        at(minute),
        rowOf(
          name,
          index,
          index === 0 && minute > 200 && minute < 240 ? 90 : 1 + ((index * minute) % 5) / 4,
        ),
      ),
    );
  tally.addGap([at(0), at(30)]);
  tally.addEvent(overloadOf([at(201), at(240)], [rowOf(MARKUP, 0, 90)]));
  tally.addEvent({ atMs: at(238), reason: 'BrakeSet', message: `sre set the brake (${MARKUP})` });
  return tally.report('history', [at(0), at(360)]);
}
