import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { readPolicy } from '../support/read-policy.ts';
import {
  configMap,
  delegatedFaultsOf,
  EVERY_KEY,
  EXAMPLE,
  faultsOf,
  withTenant,
} from './samples.ts';

describe('faults', () => {
  test('all are named at once, each with its line', () => {
    const text = [
      'version: 1',
      'tenants:',
      '  - name: a',
      '    Share: 3',
      '    subjects:',
      '      - kind: ServiceAccount',
      '        name: x',
      '  - name: a',
      '    exempt: maybe',
      '    exempt: true',
    ];
    assert.deepEqual(faultsOf(text.join('\r\n')), [
      '4: tenants[0].Share is not a known key; did you mean "shares"?',
      '6: tenants[0].subjects[0].namespace is missing; a ServiceAccount needs one',
      '8: tenants[1].name repeats the tenant "a"; merge the two or rename one',
      '9: tenants[1].exempt must be true or false, not "maybe"',
      '10: the key "exempt" appears twice; remove one, or add a missing "-"',
    ]);
  });

  const system = (keys) => withTenant(keys).replace('name: a', 'name: system');
  const expression = (keys) =>
    withTenant(`namespaceSelector: {matchExpressions: [{key: a, ${keys}}]}`);
  const levels = Array.from(
    { length: 20 },
    (_, n) => `k${n + 1}: &k${n + 1} [${`*k${n},`.repeat(9)}]`,
  );
  const cases = [
    ['# nothing', /^1: the policy is empty/],
    ['seats: 4', /^1: version is missing/],
    ['version: 2', /^1: version must be 1, not "2"/],
    ['version: 1\nseats: {min: 9, max: 3}', /^2: seats.min must not be more than max/],
    ...['1', '101', '2.5', '4x'].map((value) => [
      `version: 1\ntargetSlowdown: ${value}`,
      /^2: targetSlowdown must be a whole number from 2 to 100/,
    ]),
    ['version: 1\nseats:', /^2: seats has no value/],
    ['version: 1\n---\nversion: 1', /^3: a second document/],
    ['version: 1\n__proto__: {seats: 4}', /^2: a key must be a plain name/],
    ['version: 1\nseats: {{ .Values.seats }}', /^2: .*template/],
    ['version: 1\nseats: !env SEATS', /^2: "!env" is a YAML tag/],
    ['version: 1\ndefaults:\n\tshares: 1', /^3: .*spaces, not tabs/],
    ['```yaml\nversion: 1\n```', /^1: .*code fence/],
    ['{"version": 1,\n// note\n"seats": 4\n}', /^2: .*comment starts with "#"/],
    ['version: 1\ntenants: [\n\n', /^2: not valid YAML/],
    ['version: 1\n"\\e[2J": 1', /^2: "\\u\{1b\}\[2J" is not a known key/],
    [withTenant('shares:30'), /^3: .*space after the colon/],
    [withTenant('shares: 0'), /^3: tenants\[0\].shares must be a whole number from 1/],
    [withTenant('shares: 1.000'), /shares must be a whole number/],
    [withTenant('shares: 010'), /shares must be a whole number/],
    [withTenant('queuing: {maxWait: 15}'), /with its unit/],
    [withTenant('queuing: {queues: 2, handSize: 3}'), /handSize must not be more than queues/],
    [withTenant('namespaces: team-a'), /namespaces must be a list/],
    [withTenant('namespaces: [Team-A]'), /lower-case/],
    [withTenant('namespaces: [*-ci]'), /if it is a pattern, quote it/],
    [withTenant('namespaces: [*]'), /put quotes around a pattern/],
    [withTenant('subjects: [{kind: User, name: “bob”}]'), /curly quotes/],
    [withTenant('subjects: [{kind: User, name: "bob "}]'), /ends with a space/],
    [withTenant('subjects: [{kind: User, name: bob, namespace: a}]'), /only for a ServiceAccount/],
    [
      Buffer.from(withTenant('subjects: [{kind: User, name: zoë}]'), 'latin1'),
      /save the file as UTF-8/,
    ],
    [expression('operator: In'), /values must list at least one/],
    [expression('operator: Exists, values: [b]'), /values must be empty/],
    [withTenant('exempt: true').replace('name: a', 'name: default'), /cannot be set for default/],
    [system('namespaces: ["kube-*"]'), /cannot lead into system/],
    [system('namespaceSelector: {}'), /cannot lead into system/],
    [
      system('subjects: [{kind: ServiceAccount, namespace: "*", name: a}]'),
      /cannot lead into system/,
    ],
    [withTenant('mode: audit'), /mode must be enforce or observe/],
    [withTenant('limits: {seats: 0}'), /seats must be a whole number from 1/],
    [withTenant('rateLimits: [{burst: 5}]'), /rateLimits\[0\].qps is missing/],
    [withTenant('rateLimits: [{qps: 0}]'), /qps must be a number of requests a second/],
    [withTenant('rateLimits: [{qps: 1.000}]'), /qps must be a number/],
    [withTenant('rateLimits: [{qps: 1, per: server}]'), /move this to the rateLimits at the top/],
    [withTenant('rateLimits: [{qps: 1, verb: [get]}]'), /did you mean "verbs"/],
    [withTenant('rateLimits: [{qps: 1, verbs: [read]}]'), /must be get, list, /],
    [withTenant('rateLimits: [{qps: 1, apiGroups: [apps/v1]}]'), /without its version/],
    [withTenant('rateLimits: [{qps: 1, apiGroups: [core]}]'), /"" for the core group/],
    [withTenant('rateLimits: [{qps: 1, resources: [jobs.batch]}]'), /without its API group/],
    [withTenant(`rateLimits: [${'{qps: 1},'.repeat(65)}]`), /at most 64 entries/],
    [withTenant('exempt: true, shared: true'), /shared cannot be set for an exempt tenant/],
    [
      withTenant('tenantsFrom: a/b').replace('name: a', 'name: default'),
      /cannot be set for default/,
    ],
    [withTenant('tenantsFrom: evenkeel'), /NAMESPACE\/NAME of a ConfigMap/],
    [withTenant('tenants: [{name: b, tenants: []}]'), /one level deep/],
    [withTenant('tenants: [{name: b, exempt: true}]'), /follows its parent/],
    [withTenant('tenants: [{name: b}, {name: b}]'), /tenants\[1\].name repeats/],
    [withTenant('tenants: [{name: a/b}]'), /must be a name of/],
    [
      withTenant('tenants: [{name: b, limits: {streams: 2001}}]'),
      /^3: .*streams must not be more than the 2000 of a/,
    ],
    ['version: 1\ndiscover: [{groupPrefix: a, userExtra: b}]', /give each its own "-"/],
    ['version: 1\ndiscover: [{namespaceLabl: a}]', /did you mean "namespaceLabel"/],
    ['version: 1\ndiscover: [{groupPrefix: "tenant:*"}]', /is not a pattern/],
    ...['ci-*', '"{tenant}*"', '"{tenant}-{tenant}"', '"{tenant}-*-*"', '{tenant}'].map(
      (pattern) => [
        `version: 1\ndiscover:\n- namespacePattern: ${pattern}`,
        /^3: .*must be a quoted pattern such as/,
      ],
    ),
    [`[${','.repeat(2 ** 20 - 2)}]`, /^1: not valid YAML/],
    [`tenants: [${'a,'.repeat(500_000)}]`, /more than 750000 words and marks/],
    ['kind: Secret', /^1: kind is not ConfigMap/],
    ['kind: ConfigMap\ndata: {policy.yml: x}', /^2: .*no key "policy.yaml"/],
    ['kind: ConfigMap\ndata:\n  policy.yaml:\n    version: 1', /^3: .*"policy.yaml: \|"/],
    [`version: 1\n#${'x'.repeat(2 ** 20)}`, /^undefined: .*larger than 1 MiB/],
    [['k0: &k0 x', ...levels].join('\n'), /aliases expand/],
    ['['.repeat(2 ** 20), /nested more than 64/],
    ['- '.repeat(2 ** 19), /nested more than 64/],
    ['---\n'.repeat(2 ** 18), /more than 1000 documents/],
  ];
  for (const [input, expected] of cases) {
    test(`${JSON.stringify(String(input).slice(0, 90))} gives ${expected}`, () => {
      const faults = faultsOf(input);
      assert.equal(faults.length, 1, faults.join('\n'));
      assert.match(faults[0], expected);
    });
  }

  test('a long list of faults is cut short', () => {
    const lines = (line) => Array.from({ length: 500 }, (_, n) => line(n)).join('\n');
    for (const text of [`tenants:\n${lines(() => '- a')}`, lines((n) => `k${n}: a`)]) {
      const faults = faultsOf(`${text}\nversion: 1`);
      assert.equal(faults.length, 101);
      assert.match(faults[100], /more follow/);
    }
  });

  test("a tenant's own ConfigMap holds only sub-tenants that keep within the tenant", () => {
    const many = (length) =>
      JSON.stringify({ tenants: Array.from({ length }, (_, n) => ({ name: `t${n}` })) });
    assert.deepEqual(delegatedFaultsOf(many(64)), []);
    assert.deepEqual(delegatedFaultsOf('version: 1\ntenants: [{name: a, limits: {seats: 9}}]'), []);
    for (const [text, expected] of [
      [
        `tenants: [{name: a, namespaces: &n [${'a,'.repeat(500)}]}${', {name: b, namespaces: *n}'.repeat(9)}]`,
        /aliases expand to more than 64 KiB/,
      ],
      ['kind: ConfigMap\ndata: {teams.yaml: "tenant: []"}', /did you mean "tenants"/],
      [many(65), /at most 64 entries/],
      [`tenants: []\n#${'x'.repeat(64 * 1024)}`, /larger than 64 KiB/],
      ['tenants: []\nseats: 9', /^2: seats can be set only in the cluster's policy/],
      ['tenants: []\ntargetSlowdown: 9', /^2: targetSlowdown can be set only in the cluster's/],
      ['tenants: [{name: a, exempt: true}]', /follows its parent/],
      ['tenants: [{name: a, rateLimits: []}]', /only in the cluster's policy/],
      ['tenants: [{name: a, limits: {queued: 6001}}]', /not be more than the 6000 of b/],
      ['tenants: [{name: own}]', /gives to another sub-tenant/],
    ]) {
      assert.match(delegatedFaultsOf(text).join('\n'), expected);
    }
  });

  test("inside a ConfigMap the line is the file's, however the text is quoted or folded", () => {
    const bad = `# it's "naïve" \\ \x01 😀\n\n${EXAMPLE}`.replace('exempt:', 'exampt:');
    const manifests = [
      JSON.stringify(configMap(bad), null, 2),
      stringify(configMap(bad), { lineWidth: 40 }),
      ...['BLOCK_LITERAL', 'BLOCK_FOLDED', 'QUOTE_SINGLE'].map((defaultStringType) =>
        stringify(configMap(bad.replace('\x01', '')), {
          defaultStringType,
          defaultKeyType: 'PLAIN',
        }),
      ),
    ];
    for (const manifest of manifests) {
      const line = manifest.split('\n').findIndex((text) => text.includes('exampt')) + 1;
      assert.deepEqual(faultsOf(manifest), [
        `${line}: tenants[2].exampt is not a known key; did you mean "exempt"?`,
      ]);
    }
  });

  test('a garbled policy gives a policy or printable faults on real lines, and never throws', () => {
    const scraps = [
      '',
      '\n',
      '\t',
      ': ',
      '- ',
      '? ',
      '[',
      '}',
      ',',
      '"',
      "'",
      '&a ',
      '*a',
      '<<: ',
      '!',
      '|',
      '\\U',
      '\0',
      '---\n',
      '%',
    ];
    const edit = fc.tuple(fc.nat(2000), fc.nat(12), fc.constantFrom(...scraps));
    const originals = [
      EXAMPLE,
      EVERY_KEY,
      stringify(configMap(EXAMPLE)),
      JSON.stringify(configMap(EXAMPLE)),
    ];
    fc.assert(
      fc.property(
        fc.constantFrom(...originals),
        fc.array(edit, { maxLength: 4 }),
        (original, edits) => {
          const text = edits.reduce(
            (all, [at, cut, scrap]) => all.slice(0, at) + scrap + all.slice(at + cut),
            original,
          );
          const { policy, faults = [] } = readPolicy(text);
          assert.equal(policy === undefined, faults.length > 0);
          for (const { line, message } of faults) {
            assert.ok(line >= 1 && line <= text.split('\n').length);
            assert.doesNotMatch(message, /\p{Cc}|undefined|Invalid input/u);
          }
        },
      ),
      { seed: 1, numRuns: 300 },
    );
  });
});

test("a tenant's own list has at most 512 subjects and namespaces", () => {
  const listOf = (count) =>
    `tenants:\n- {name: a, subjects: [{kind: Group, name: a}]}\n- {name: b, namespaces: [${'a*b,'.repeat(count - 1)}]}`;
  assert.deepEqual(delegatedFaultsOf(listOf(512)), []);
  assert.match(
    delegatedFaultsOf(listOf(513)).join(),
    /^1: tenants must have at most 512 .* not 513/,
  );
});
