import { stringify } from 'yaml';
import type { Subject } from '../policy/policy.ts';
import { formatSubject } from '../tenancy/explain/evidence.ts';
import { printable } from '../util/printable.ts';
import { rulesFor, type FittingRule } from './discover-rules.ts';
import type { Survey } from './read-cluster.ts';
import type { ProposedShares } from './shares.ts';
import type { Team, Teams } from './teams.ts';

const LEFT_OUT_NAMED = 200;

const flow = (value: unknown): string =>
  stringify(value, {
    collectionStyle: 'flow',
    lineWidth: 0,
    flowCollectionPadding: false,
    compat: 'yaml-1.1',
  }).trimEnd();
const comment = (text: string, indent = ''): string => `${indent}# ${printable(text)}`;
const subjectLines = (subjects: readonly Subject[], indent: string): string[] =>
  subjects.map((subject) => `${indent}- ${flow(subject)}`);

/** A commented policy in observe mode. It uses no key that version 0.1.0 lacks. */
export function draftPolicy(
  survey: Survey,
  teams: Teams,
  shares: ReadonlyMap<string, ProposedShares>,
): string {
  const rules = rulesFor(teams, survey);
  const { shared, impersonators } = teams.controllers;
  const sharesLines = (name: string): string[] => {
    const proposed = shares.get(name);
    return proposed
      ? [
          `    shares: ${proposed.shares} # its work was ${proposed.timesMedian.toFixed(1)} times the median team's; the default is 10`,
        ]
      : [];
  };
  const tenants = [
    ...[...shared].flatMap(([name, subjects]) => [
      comment(
        "A well-known controller that works for every team. In a team's namespace it spends that team's share.",
        '  ',
      ),
      ...[
        `  - name: ${name}`,
        '    shared: true',
        ...sharesLines(name),
        '    subjects:',
        ...subjectLines(subjects, '      '),
      ],
    ]),
    ...[...teams.byName.values()]
      .sort((a, b) => a.name.localeCompare(b.name, 'en'))
      .flatMap((team) => entryOf(team, rules, sharesLines(team.name))),
  ];
  const sections = [
    [
      comment(
        `Made by "evenkeel init": ${teams.byName.size} teams, with ${teams.byNamespace.size} of the cluster's ${survey.labelsByNamespace.size} namespaces.`,
      ),
      ...survey.unread.map((what) => comment(`You may not list ${what}, so they played no part.`)),
      'version: 1',
      comment('Nothing waits and nothing is refused until you change this to enforce.'),
      'mode: observe',
    ],
    rules.length > 0 ? ['discover:', ...rules.flatMap(ruleLines)] : [],
    tenants.length > 0 ? ['tenants:', ...tenants] : [],
    impersonators.length > 0
      ? [
          comment('Front ends: the user that they act for pays.'),
          'impersonators:',
          ...subjectLines(impersonators, '  '),
        ]
      : [],
    leftOut(
      'These are bound across several teams, so they join none. They pay as the team in whose namespace they work.',
      teams.spanning.map(
        ({ subject, namespaces }) => `${formatSubject(subject)}, in ${namespaces} namespaces`,
      ),
    ),
    leftOut(
      'Nothing says whose these namespaces are, so their service accounts count as default. Label them, or add them above.',
      teams.unplaced,
    ),
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => `${lines.join('\n')}\n`)
    .join('\n');
}

function ruleLines({ rule: { from, value }, covers }: FittingRule): string[] {
  const reason =
    from === 'groupPrefix'
      ? `${covers.size} teams' groups are named so`
      : `This gives ${covers.size} namespaces to their teams`;
  return [
    comment(
      `${reason}, and a new team needs no entry. Do not let tenants choose this value.`,
      '  ',
    ),
    `  - ${from}: ${flow(value)}`,
  ];
}

/** Only what no rule gives it. */
function entryOf(
  { name, namespaces, subjects, reasons }: Team,
  rules: readonly FittingRule[],
  shares: readonly string[],
): string[] {
  const isCovered = (value: string, isGroup: boolean): boolean =>
    rules.some(
      ({ rule, covers }) => (rule.from === 'groupPrefix') === isGroup && covers.has(value),
    );
  const listed = namespaces.filter((namespace) => !isCovered(namespace, false)).sort();
  const members = subjects.filter(
    (subject) => subject.kind !== 'Group' || !isCovered(subject.name, true),
  );
  const keys = [
    ...shares,
    ...(listed.length > 0 ? [`    namespaces: ${flow(listed)}`] : []),
    ...(members.length > 0 ? ['    subjects:', ...subjectLines(members, '      ')] : []),
  ];
  return keys.length > 0
    ? [`  - name: ${flow(name)} ${comment(`from ${[...reasons].join(' and ')}`)}`, ...keys]
    : [];
}

function leftOut(heading: string, names: readonly string[]): string[] {
  const more = names.length > LEFT_OUT_NAMED ? [`and ${names.length - LEFT_OUT_NAMED} more`] : [];
  return names.length === 0
    ? []
    : [
        comment(heading),
        ...[...names.slice(0, LEFT_OUT_NAMED), ...more].map((name) => comment(`  ${name}`)),
      ];
}
