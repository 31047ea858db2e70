// A bug in one request is a 500 for that request, frees its seat, and touches no other.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { PROTOCOLS } from '../support/clients/client.ts';
import { POD, startScriptedProxy, until, WATCH } from '../support/scripted-proxy.ts';

function bug() {
  throw Object.assign(new TypeError('a bug'), { headers: 'Bearer s3cret' });
}

/** One seat, so that a seat which stayed taken would hold up the next request. */
async function startBesideWatch(t, protocol) {
  const script = ({ url }, response) =>
    url === WATCH ? response.flushHeaders() : response.end('ok');
  const rig = await startScriptedProxy(t, script, { seats: 1 });
  const client = rig.client(protocol);
  const watch = await client.open(WATCH);
  async function assertAllElseIsWell() {
    await until('the seats to be free', () => rig.parts.admission.controller.allSeats === 0);
    assert.equal((await client.send(POD)).text, 'ok');
    rig.seen[0].response.end('event');
    assert.equal(String(await watch.bytes()), 'event');
    assert.match(rig.logLines.join(), /TypeError: a bug/);
    assert.doesNotMatch(rig.logLines.join(), /s3cret/);
  }
  const breakOnce = (part, method) => t.mock.method(rig.parts[part], method, bug, { times: 1 });
  return { rig, client, breakOnce, assertAllElseIsWell };
}

for (const protocol of PROTOCOLS) {
  describe(`over ${protocol}, a bug`, () => {
    for (const [phase, part, method] of [
      ['authenticate', 'authenticator', 'authenticate'],
      ['classify', 'tenancy', 'payerFor'],
      ['admit, before the queue', 'admission', 'admit'],
      ['admit, with a seat', 'brakes', 'blockOf'],
      ['forward, before sending', 'servers', 'choose'],
      ["forward, at the response's head", 'tenancy', 'noteAnswer'],
    ]) {
      it(`in ${phase} is a 500`, async (t) => {
        const { client, breakOnce, assertAllElseIsWell } = await startBesideWatch(t, protocol);
        breakOnce(part, method);
        const response = await client.send(POD);
        assert.deepEqual([response.status, response.json().reason], [500, 'InternalError']);
        await assertAllElseIsWell();
      });
    }

    it("while sending leaves nothing in its server's load", async (t) => {
      const { rig, client, assertAllElseIsWell } = await startBesideWatch(t, protocol);
      const [server] = rig.parts.servers.members;
      t.mock.method(server.asCaller, 'dispatch', bug, { times: 1 });
      assert.equal((await client.send(POD)).status, 500);
      assert.deepEqual([server.requests, server.load], [0, 0]);
      await assertAllElseIsWell();
    });

    it('in the middle of a response aborts that response', async (t) => {
      const { rig, client, assertAllElseIsWell } = await startBesideWatch(t, protocol);
      const second = await client.open(WATCH);
      Object.defineProperty(rig.permits[1], 'carriedBytes', { set: bug });
      rig.seen[1].response.write('event');
      await assert.rejects(second.bytes());
      assert.equal(rig.seen.length, 2);
      await assertAllElseIsWell();
    });

    it('in release costs only the record of its request', async (t) => {
      const { client, breakOnce, assertAllElseIsWell } = await startBesideWatch(t, protocol);
      breakOnce('recorder', 'finished');
      assert.equal((await client.send(POD)).text, 'ok');
      await assertAllElseIsWell();
    });
  });
}
