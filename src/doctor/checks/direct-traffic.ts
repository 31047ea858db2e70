import { counted, ok, skipped, some, warning, type Finding } from '../finding.ts';
import { toldBy, type Installed } from '../installed.ts';

export function checkDirectTraffic(installed: Installed): Finding[] {
  const problems = toldBy(installed, ({ directProblem }) => directProblem).map((problem) =>
    warning(
      problem,
      'grant the right that is missing, finish an upgrade, or set "directTraffic: ignore"',
    ),
  );
  const [seen] = toldBy(installed, ({ direct }) => direct);
  if (!seen || toldBy(installed, ({ policy }) => policy.directTraffic).includes('ignore')) {
    const advice = 'have a replica of this version run, with "directTraffic: report"';
    return [...problems, skipped('no replica looks at direct traffic', advice)];
  }
  if (seen.count === 0)
    return problems.length > 0 ? problems : [ok('no tenant has been seen to go direct')];
  const message = `${counted(seen.count, 'user')} went direct in the last day: ${some(seen.busiest, seen.count)}`;
  return [...problems, warning(message, 'route them; "evenkeel top --direct" lists them all')];
}
