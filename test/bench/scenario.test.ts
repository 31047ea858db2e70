import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { Workspace } from '../../bench/sandbox/workspace.ts';
import { readScenario, shippedScenarioNames } from '../../bench/scenario/read-scenario.ts';
import { policyOf } from '../../bench/scenario/scenario.ts';
import { UserError } from '../../src/util/errors.ts';
import { readPolicy } from '../support/read-policy.ts';

const workspace = new Workspace();
after(() => workspace.close());

const read = (text) => readScenario(workspace.write('mine.yaml', text));
const withLoad = (load, top = '') =>
  `version: 1\n${top}tenants:\n  - name: a\n    loads:\n      - { name: x, ${load} }\n`;
const GETS = 'requests: get, inFlight: 1';

test('every shipped scenario reads, and implies a policy that Evenkeel accepts', () => {
  assert.ok(shippedScenarioNames().includes('list-flood'));
  for (const name of shippedScenarioNames()) {
    assert.equal(readPolicy(JSON.stringify(policyOf(readScenario(name)))).kind, 'policy', name);
  }
});

test('shipped scenarios speak as client-go does, and a file that names neither key does not', () => {
  const habitOf = ({ protocol, gzip }) => [protocol, gzip];
  for (const name of shippedScenarioNames()) {
    assert.deepEqual(habitOf(readScenario(name)), ['http2', true], name);
  }
  assert.deepEqual(habitOf(read(withLoad(GETS))), ['http1', false]);
});

test('a file as Windows saves it reads like a clean one', () => {
  const text = withLoad('requests: { get: "9", list: 1 }, perSecond: 5', 'duration: 1m30s\n');
  const scenario = read(Buffer.from(`\ufeff---\n${text}`.replaceAll('\n', '\r\n'), 'utf16le'));
  assert.deepEqual(scenario, read(text));
  assert.equal(scenario.name, 'mine');
  assert.equal(scenario.durationMs, 90_000);
  const [load] = scenario.tenants[0].loads;
  assert.deepEqual(load.pace, { loop: 'open', perSecond: 5 });
  assert.deepEqual(load.mix, [
    { kind: 'get', weight: 9 },
    { kind: 'list', weight: 1 },
  ]);
});

test("a tenant's mode is in the implied policy only if the scenario gives one", () => {
  const { tenants } = policyOf(readScenario('observed-neighbour'));
  assert.deepEqual(
    tenants.filter((tenant) => 'mode' in tenant),
    [{ name: 'observed', shares: 10, mode: 'observe', namespaces: ['observed'] }],
  );
});

test('the server is at no distance unless the scenario gives one', () => {
  assert.equal(read(withLoad(GETS)).distanceMs, 0);
  assert.equal(read(withLoad(GETS, 'distance: 20ms\n')).distanceMs, 20);
});

const FAULTS = [
  [withLoad(GETS, 'distance: 501ms\n'), /:2: distance .*from 0s to 500ms/],
  [withLoad(GETS, 'distance: 1ms\nfleet: { servers: 2 }\n'), /:2: distance .*several servers/],
  [withLoad(GETS, 'distance: 1ms\nfleet: { fault: outage }\n'), /:2: distance .*an outage/],
  [`${withLoad(GETS)}    mode: watch\n`, /:6: .*mode .*observe/],
  [withLoad('requests: get, inflight: 1'), /:5: .*did you mean "inFlight"/],
  [withLoad('requests: get'), /:5: .*either inFlight .* or perSecond/],
  [withLoad(`${GETS}, perSecond: 1`), /:5: .*either inFlight/],
  [withLoad('inFlight: 1'), /:5: .*requests is missing/],
  [withLoad('requests: lists, inFlight: 1'), /:5: .*cached-list.*not "lists"/],
  [withLoad('requests: { gets: 1 }, inFlight: 1'), /:5: .*did you mean "get"/],
  [withLoad('requests: { get: 0 }, inFlight: 1'), /:5: .*a weight/],
  [withLoad('requests: open-watch, perSecond: 1'), /:5: .*holds watches open/],
  [withLoad('requests: get, inFlight: 100000'), /:5: .*from 1 to 10000/],
  [withLoad(GETS, 'duration: 10\n'), /:2: duration .*with its unit/],
  [withLoad(GETS, 'objects: { count: 20000, bytes: 100000 }\n'), /:2: .*100 MB/],
  [withLoad(GETS).replace('name: a', 'name: kube-system'), /:3: .*reserved/],
  [withLoad(GETS).replace('version: 1', 'version: 2'), /:1: version must be 1/],
  [`${withLoad(GETS)}      - { name: x, ${GETS} }\n`, /:6: .*"x" a second time/],
  [`${withLoad('requests: get, inFlight: 500')}    copies: 100\n`, /:2: .*50000 in flight/],
  [withLoad(`${GETS}, replica: 3`, 'fleet: { replicas: 2 }\n'), /:6: .*past fleet.replicas \(2\)/],
  [withLoad(GETS, 'fleet: { fault: kill-replica }\n'), /:2: fleet needs 2 or more replicas/],
  [withLoad(GETS, 'fleet: { fault: kill-server }\n'), /:2: fleet needs 2 or more servers/],
  [withLoad(GETS, 'fleet: { replicas: 2 }\netcdDelay: 1ms\n'), /:2: fleet goes with neither/],
  [withLoad('requests: { informer: 1, get: 1 }, inFlight: 1'), /:5: .*no other kind/],
  ['version: 1\ntenants: []', /:2: .*1 to 500 entries/],
  ['version: 1\ntenants: [a', /:2: not valid YAML/],
  ['', /the scenario is empty/],
  ['#'.repeat(2 ** 21), /larger than 1 MiB/],
];

for (const [text, message] of FAULTS) {
  test(`refuses with ${message}`, () => {
    assert.throws(
      () => read(text),
      (error) => error instanceof UserError && assert.match(error.message, message) !== false,
    );
  });
}

test('a mistyped name gets the nearest shipped one', () => {
  assert.throws(() => readScenario('list-flod'), /nearest shipped one is list-flood/);
});
