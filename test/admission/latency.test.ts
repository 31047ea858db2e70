import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import {
  atLeast,
  atMost,
  configure,
  fixed,
  flood,
  payer,
  request,
  simulation,
  snapshot,
  steady,
  tenant,
} from './model.ts';

const FLOODS = ['get', 'list', 'cached-list', 'write', 'watch-replay'];

const isSmall = (kind) => kind === 'get' || kind.endsWith('write');

/** Runs the crowds once through the proxy and once around it. */
function bothWays(makeCrowds, { server = {}, warmUpMs = 3000, durationMs = 8000 } = {}) {
  return [tenant, () => undefined].map((makeTenant) => {
    const sim = simulation(undefined, server);
    const tallies = makeCrowds(makeTenant).map((crowd) => sim.add(crowd));
    sim.measure(warmUpMs, durationMs);
    return tallies;
  });
}

describe('a quiet tenant', () => {
  for (const kind of FLOODS) {
    it(`is shielded from a ${kind} flood, which keeps most of its throughput`, () => {
      const [[noisy, quiet], [noisyDirect, quietDirect]] = bothWays(
        (of) => [flood(of('noisy'), kind), steady(of('quiet'))],
        { durationMs: isSmall(kind) ? 3000 : 30_000 },
      );
      atMost(quiet.percentileMs(0.99), quietDirect.percentileMs(0.99) / 4);
      assert.equal(quiet.refused, 0);
      atLeast(noisy.cpuMs, 0.8 * noisyDirect.cpuMs);
    });
  }

  it('starts its first request after silence at once', () => {
    const sim = simulation();
    sim.add(flood(tenant('noisy'), 'list'));
    sim.clock.advance(30_000);
    let waitedMs;
    sim.admission.admit(
      { payer: payer(tenant('quiet')), request: request('get').info, bodyBytes: 0 },
      { seated: (permit) => (waitedMs = permit.waitedMs), refused: assert.fail },
    );
    assert.equal(waitedMs, 0);
  });

  it('does not wait behind its own LISTs, which wait for about one of the flood', () => {
    const sim = simulation(fixed(16));
    const quiet = tenant('quiet');
    sim.add(flood(tenant('noisy'), 'list'));
    const gets = sim.add(steady(quiet));
    const lists = sim.add(steady(quiet, 'list', 1));
    sim.measure(3000, 20_000);
    atMost(gets.percentileMs(1), 25);
    atMost(lists.percentileMs(1), 300);
  });

  it('is not held up by slow readers, of which only a few get into the server', () => {
    const sim = simulation();
    const slow = sim.add(flood(tenant('slow'), 'list', 50, { readBytesPerSecond: 300_000 }));
    const neighbour = sim.add(flood(tenant('neighbour'), 'list', 2));
    sim.measure(5000, 30_000);
    atLeast(neighbour.cpuMs, 0.85 * 2 * 30_000);
    atLeast(slow.latenciesMs.length, 10);
    atMost(snapshot(sim, 'slow').parkedSeats, 64);
  });
});

describe('a quiet user', () => {
  for (const kind of FLOODS) {
    it(`fares nearly as a quiet tenant would beside a runaway ${kind} in its own tenant`, () => {
      const p99Ms = ['team', 'other'].map((quietTenant) => {
        const sim = simulation();
        sim.add(flood(tenant('team'), kind, 200, { users: 1 }));
        const quiet = sim.add(steady(tenant(quietTenant)));
        sim.measure(3000, 6000);
        return quiet.percentileMs(0.99);
      });
      atMost(p99Ms[0], 1.5 * p99Ms[1]);
    });
  }

  it('renews its lease while its own LISTs queue', () => {
    const sim = simulation();
    const team = tenant('team');
    sim.add(flood(team, 'list', 200, { user: 'controller', users: 1 }));
    const renewals = sim.add(steady(team, 'write', 0.5, { user: 'controller' }));
    sim.measure(3000, 20_000);
    atMost(renewals.percentileMs(1), 50);
  });
});

describe('a lone tenant', () => {
  for (const kind of [...FLOODS, 'webhook-write']) {
    for (const cores of [2, 8]) {
      it(`gets the throughput of a direct ${kind} flood from ${cores} cores`, () => {
        const durationMs = isSmall(kind) ? 2000 : 30_000;
        const [[proxied], [direct]] = bothWays(
          (of) => [flood(of('lone'), request(kind, { callback: undefined }))],
          {
            server: { cores },
            durationMs,
          },
        );
        atLeast(proxied.cpuMs, 0.9 * direct.cpuMs);
      });
    }
  }
});

describe('the limit', () => {
  it('does not drift up in an hour of overload', () => {
    const sim = simulation(undefined, { cores: 1 });
    sim.add(flood(tenant('noisy'), request('list', { cpuMs: 400 }), 50));
    const quiet = sim.add(steady(tenant('quiet'), 'get', 2));
    sim.measure(30_000, 60_000);
    const earlyMs = quiet.percentileMs(0.5);
    sim.measure(3_600_000, 60_000);
    atMost(quiet.percentileMs(0.5), 1.2 * earlyMs);
  });

  it('opens up when load bypasses the proxy, and closes again when that ends', () => {
    const sim = simulation();
    const inside = sim.add(flood(tenant('inside'), 'write', 100));
    const outside = sim.add(flood(undefined, 'write', 100));
    const quiet = sim.add(steady(tenant('quiet')));
    sim.measure(6000, 35_000);
    assert.equal(sim.admission.controller.seesOutsideLoad, true);
    atLeast(inside.cpuMs, 0.9 * outside.cpuMs);

    outside.isStopped = true;
    sim.measure(32_000, 2000);
    assert.equal(sim.admission.controller.seesOutsideLoad, false);
    atMost(quiet.percentileMs(0.99), 25);
  });

  for (const [what, outsideClients] of [
    ['heavy', 100],
    ['moderate', 30],
  ]) {
    it(`opens up for mixed requests under ${what} load that bypasses the proxy`, () => {
      let turn = 0;
      const [write, list] = [request('write'), request('list')];
      const mix = () => (turn++ % 50 === 0 ? list : write);
      const [[proxied], [direct]] = bothWays(
        (of) => [
          flood(of('inside'), mix, 30),
          flood(undefined, 'write', outsideClients),
          steady(of('quiet')),
        ],
        { warmUpMs: 6000, durationMs: 16_000 },
      );
      atLeast(proxied.cpuMs, 0.9 * direct.cpuMs);
    });
  }

  it('stays low through a passing spike of outside load', () => {
    const sim = simulation();
    sim.add(flood(tenant('noisy'), 'list'));
    const quiet = sim.add(steady(tenant('quiet')));
    const spike = sim.add(flood(undefined, 'write', 200));
    sim.clock.advance(800);
    spike.isStopped = true;
    sim.measure(1500, 10_000);
    assert.equal(sim.admission.controller.seesOutsideLoad, false);
    atMost(quiet.percentileMs(0.99), 40);
  });

  it('stays closed for a flood that comes as outside load is about to end', () => {
    const sim = simulation();
    const outside = sim.add(flood(undefined, 'write', 200));
    sim.clock.advance(30_000);
    assert.equal(sim.admission.controller.seesOutsideLoad, true);
    sim.add(flood(tenant('noisy'), 'list'));
    const quiet = sim.add(steady(tenant('quiet')));
    sim.clock.advance(500);
    outside.isStopped = true;
    sim.measure(2000, 5000);
    atMost(quiet.percentileMs(0.99), 40);
  });

  it('does not take a tenant’s own huge LIST on one core for outside load', () => {
    const sim = simulation(undefined, { cores: 1 });
    sim.add(flood(tenant('noisy'), request('list', { cpuMs: 600 })));
    sim.add(steady(tenant('quiet')));
    sim.clock.advance(5000);
    sim.server.peakInFlight = 0;
    sim.clock.advance(40_000);
    atMost(sim.server.peakInFlight, 6);
  });

  it('notices a queue inside the server that the probe does not meet', () => {
    const sim = simulation(undefined, { cores: 64, innerSeats: 4 });
    const a = sim.add(flood(tenant('a', 3), 'get', 150));
    const b = sim.add(flood(tenant('b', 1), 'get', 400));
    sim.measure(4000, 4000);
    atLeast(a.cpuMs / (a.cpuMs + b.cpuMs), 0.73);
  });

  it('keeps few writes in flight while etcd is the bottleneck, and lets reads run', () => {
    const slowWrite = request('write', { etcdMs: 10 });
    const [[writes, quiet, reads], [writesDirect, quietDirect]] = bothWays(
      (of) => [
        flood(of('writer'), slowWrite),
        steady(of('quiet'), slowWrite, 5),
        flood(of('reader'), 'get', 50),
      ],
      { server: { etcdParallelism: 2 }, warmUpMs: 8000 },
    );
    atMost(quiet.percentileMs(0.99), quietDirect.percentileMs(0.99) / 5);
    atLeast(writes.cpuMs, 0.9 * writesDirect.cpuMs);
    atLeast(reads.cpuMs, 0.8 * (2 * 8000 - writes.cpuMs));
  });

  it('does not mistake a distant etcd for a busy one', () => {
    const [[proxied], [direct]] = bothWays((of) => [flood(of('writer'), 'write')], {
      server: { etcdNetworkMs: 100 },
      warmUpMs: 5000,
    });
    atLeast(proxied.cpuMs, 0.9 * direct.cpuMs);
  });

  it('lets traffic through when etcd moves further away under load, and closes when it is back', () => {
    const sim = simulation();
    const writes = sim.add(flood(tenant('writer'), 'write'));
    const quiet = sim.add(steady(tenant('quiet')));
    sim.measure(3000, 3000);
    const [writesBefore, p99BeforeMs] = [writes.latenciesMs.length, quiet.percentileMs(0.99)];
    const near = sim.server.model;
    sim.server.model = { ...near, etcdNetworkMs: near.etcdNetworkMs + 20 };
    sim.measure(4000, 3000);
    atLeast(writes.latenciesMs.length, 0.9 * writesBefore);

    // A full server is as slow as before, so only a routine drain tells.
    sim.server.model = near;
    sim.measure(20_000, 3000);
    atMost(quiet.percentileMs(0.99), p99BeforeMs + 10);
  });

  it('may fall below what is in flight: nothing is cut, and nothing starts until there is room', () => {
    const sim = simulation(fixed(64));
    const noisyTenant = tenant('noisy');
    const noisy = sim.add(flood(noisyTenant, 'list'));
    sim.clock.advance(2000);
    assert.equal(sim.server.inFlight, 8);
    configure(sim.admission, fixed(1), [noisyTenant]);
    sim.clock.advance(1000);
    sim.server.peakInFlight = 0;
    sim.measure(0, 2000);
    assert.deepEqual([sim.server.peakInFlight, noisy.refused], [1, 0]);
    atLeast(noisy.latenciesMs.length, 15);
  });
});

describe('parking', () => {
  it('lets a 10 s webhook call back at the smallest limit', () => {
    const sim = simulation(fixed(1));
    const hooked = sim.add(
      flood(tenant('hooked'), request('webhook-write', { webhookMs: 10_000 }), 20),
    );
    const busy = sim.add(flood(tenant('busy'), 'get', 10));
    sim.measure(0, 35_000);
    atLeast(hooked.latenciesMs.length, 40);
    assert.equal(hooked.refused, 0);
    atLeast(busy.latenciesMs.length, 10_000);
  });

  it('leaves room in the server for others, and for the same tenant’s quick requests', () => {
    const sim = simulation(undefined, { innerSeats: 49 });
    const hooked = tenant('hooked');
    sim.add(flood(hooked, request('webhook-write', { webhookMs: 10_000 })));
    const own = sim.add(steady(hooked));
    const other = sim.add(steady(tenant('quiet')));
    sim.measure(0, 30_000);
    // Its own requests wait while a wave of writes passes the limit and is parked.
    atMost(own.percentileMs(0.95), 50);
    atMost(own.percentileMs(1), 800);
    atMost(other.percentileMs(1), 50);
  });

  it('holds that bound when quick writes of the same class come between, and lets a colleague pass', () => {
    const sim = simulation();
    const hooked = tenant('hooked');
    const [slow, quick] = [5000, 0].map((webhookMs) => request('webhook-write', { webhookMs }));
    sim.add(flood(hooked, slow, 200, { users: 1 }));
    const colleague = sim.add(steady(hooked, quick, 1));
    sim.add(steady(tenant('quiet')));
    sim.measure(6000, 30_000);
    atMost(snapshot(sim, 'hooked').parkedSeats, 32);
    // First in, first out, it would wait 30 s for the 170 before it.
    atMost(colleague.percentileMs(1), 5000);
  });

  it('holds that bound for a webhook whose time wavers around that of a stall', () => {
    const sim = simulation();
    const write = () =>
      request('webhook-write', { cpuMs: 0.1, webhookMs: sim.clock.nowMs() < 4000 ? 2000 : 730 });
    sim.add(flood(tenant('hooked'), write));
    sim.add(steady(tenant('quiet')));
    sim.measure(6000, 10_000);
    atMost(sim.server.inFlight, 32 + 8);
  });

  it('stops while etcd stalls, and service resumes after', () => {
    const sim = simulation(fixed(16));
    const writes = sim.add(flood(tenant('writer'), 'write'));
    sim.clock.advance(2000);
    sim.server.etcdReads.setCount(0);
    sim.server.etcdWrites.setCount(0);
    sim.clock.advance(20_000);
    atMost(sim.server.inFlight, 16 + 8);
    sim.server.etcdReads.setCount(32);
    sim.server.etcdWrites.setCount(32);
    sim.measure(1000, 1000);
    atLeast(writes.latenciesMs.length, 800);
  });
});
