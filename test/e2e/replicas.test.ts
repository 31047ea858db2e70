import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { after, before, it } from 'node:test';
import { promisify } from 'node:util';
import { EVENKEEL_PATH } from '../../bench/sandbox/proxy-process.ts';
import { waitUntil } from '../../bench/sandbox/wait-until.ts';
import { NOISY_MAPS, QUIET_OBJECT, startNeighbours, times } from '../support/cluster/neighbours.ts';
import { startTestProxy } from '../support/proxy.ts';

const LEASES = '/apis/coordination.k8s.io/v1/namespaces/default/leases';
const SEATS = 4;
const POLICY = `
version: 1
seats: ${SEATS}
defaults: {queuing: {maxWait: 60s}}
tenants:
  - {name: noisy, shares: 10, subjects: [{kind: User, name: noisy}], limits: {watches: 2}}
  - {name: quiet, shares: 30, subjects: [{kind: User, name: quiet}]}
`;

let sandbox, first, second, killed;

const startReplica = () =>
  startTestProxy(sandbox, { policy: POLICY, flags: ['--replica-group=default/group'] });
const untilMembers = (replica, count) =>
  waitUntil(`${count} members`, async () => (await membersAt(replica)) === count);
const membersAt = (replica) => replica.metric('replica_group_members');
const hasLogged = (replica, text) => replica.logLines.some((line) => line.includes(text));
const leaseOf = ({ logLines }) => /"lease":"default\/([^"]+)"/.exec(logLines.join())[1];
const hasLease = async (name) => (await sandbox.request('GET', `${LEASES}/${name}`)).status === 200;
const run = (...args) => promisify(execFile)(process.execPath, [EVENKEEL_PATH, ...args]);

async function operate(replica, ...args) {
  const kubeconfig = sandbox.kubeconfigFor('admin', replica.url);
  return JSON.parse((await run(...args, `--kubeconfig=${kubeconfig}`, '-o', 'json')).stdout);
}

/** Keeps 60 requests in flight until the test ends. */
function flood(t, replica, user, path) {
  const client = replica.client(user);
  let isOver = false;
  const loops = times(60, async () => {
    while (!isOver) await client.send(path).catch(() => (isOver = true));
  });
  t.after(async () => {
    isOver = true;
    await Promise.all(loops);
    client.close();
  });
}

async function untilSeats(replica, seats) {
  const isNear = async () => Math.abs((await replica.metric('seat_limit')) - seats) < 0.1;
  await waitUntil(`a part of ${seats} seats`, isNear);
}

/** A Lease counts as dead after 10 s of silence, which pass while the first tests run. */
async function leaveSilentLeases() {
  await untilSeats(first, SEATS / 3);
  await killed.stop('SIGKILL');
  const reports = { foreign: 'not a report', later: '{"version":2}' };
  for (const [name, report] of Object.entries(reports)) {
    const labels = { 'evenkeel.io/replica-group': 'group' };
    const metadata = { name, labels, annotations: { 'evenkeel.io/report': report } };
    assert.equal((await sandbox.request('POST', LEASES, { metadata })).status, 201);
  }
}

before(async () => {
  sandbox = await startNeighbours();
  [first, second, killed] = await Promise.all(times(3, startReplica));
  await Promise.all([untilMembers(first, 3), untilMembers(second, 3)]);
  await leaveSilentLeases();
});
after(() => sandbox?.stop());

it('divides the seats by the shares of tenants at different replicas, and top shows both', async (t) => {
  flood(t, first, 'noisy', NOISY_MAPS);
  flood(t, second, 'quiet', QUIET_OBJECT);
  await Promise.all([untilSeats(first, 1), untilSeats(second, 3)]);
  const top = await waitUntil("the other replica's tenant", async () => {
    const report = await operate(first, 'top');
    const quiet = report.tenants.find(({ tenant }) => tenant === 'quiet');
    return quiet?.requestsPerSecond > 0 && report;
  });
  assert.equal(top.seatLimit, SEATS);
  const peers = top.peers
    .filter(({ name }) => name !== leaseOf(killed))
    .map(({ name, address }) => [name, address]);
  assert.deepEqual(peers, [[leaseOf(second), second.url]]);
});

it("counts a tenant's watches at one replica against its limit at the other", async (t) => {
  const [here, there] = [first.client('noisy'), second.client('noisy')];
  t.after(() => [here, there].forEach((client) => client.close()));
  const watch = `${NOISY_MAPS}?watch=1&resourceVersion=0`;
  for (const response of await Promise.all(times(2, () => here.open(watch))))
    assert.equal(response.status, 200);
  await waitUntil('a refusal', async () => {
    return (await there.send(`${watch}&timeoutSeconds=1`)).status === 429;
  });
});

it('spreads a brake and its lifting, also to a later replica, whose Lease goes when it stops', async (t) => {
  await operate(first, 'brake', 'set', '--user=noisy', '--block', '--for=10m');
  const third = await startReplica();
  const clients = [second, third].map((replica) => replica.client('noisy'));
  t.after(() => clients.forEach((client) => client.close()));
  const untilStatus = async (status) => {
    for (const client of clients)
      await waitUntil(`a ${status}`, async () => (await client.send(NOISY_MAPS)).status === status);
  };
  await untilStatus(429);
  const [id] = /b-[0-9a-f]+/.exec(JSON.stringify(await operate(second, 'brake', 'list')));
  await operate(third, 'brake', 'lift', id);
  await untilStatus(200);

  assert.equal(await hasLease(leaseOf(third)), true);
  assert.equal(await third.stop('SIGTERM'), 0);
  assert.equal(await hasLease(leaseOf(third)), false);
});

it('makes its Lease again if someone deletes it', async () => {
  await sandbox.request('DELETE', `${LEASES}/${leaseOf(second)}`);
  await waitUntil('the Lease', () => hasLease(leaseOf(second)));
});

it("takes back a killed replica's seats and removes dead Leases, but no foreign one", async () => {
  for (const name of [leaseOf(killed), 'later'])
    await waitUntil(`the end of ${name}`, async () => !(await hasLease(name)));
  await untilMembers(first, 2);
  await untilSeats(first, SEATS / 2);
  assert.ok(hasLogged(first, '"lease":"later"'));
  assert.equal(await hasLease('foreign'), true);
});

it('keeps the group while the API server is away, and goes on when it is back', async () => {
  await untilMembers(first, 2);
  await sandbox.killServer();
  await waitUntil('a warning', () => hasLogged(first, 'keeps its last part'));
  assert.equal(await membersAt(first), 2);
  assert.equal((await fetch(`${first.adminUrl}/readyz`)).status, 200);
  await sandbox.restartServer();
  const backSeconds = Date.now() / 1000;
  for (const replica of [first, second]) {
    const synced = () => replica.metric('replica_group_last_sync_timestamp_seconds');
    await waitUntil('a renewal', async () => (await synced()) > backSeconds);
  }
});

it('says how a group is named', async () => {
  const rejectionOf = (name) =>
    assert.rejects(run('serve', `--replica-group=${name}`), /Write NAMESPACE\/NAME/);
  await Promise.all(['group', 'default/Group'].map(rejectionOf));
});
