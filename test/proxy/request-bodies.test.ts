import assert from 'node:assert/strict';
import { it } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { LIMITS } from '../../src/http/limits.ts';
import { RequestBodies } from '../../src/proxy/buffering/request-bodies.ts';
import { tenant } from '../admission/model.ts';

it('lets in any number of waiting requests that each leave at once', async () => {
  const HEAD_BYTES = 9000;
  const WAITING = 20_000;
  const limits = { ...LIMITS, uploadBudgetBytes: HEAD_BYTES, waitingUploadBudgetBytes: Infinity };
  const bodies = new RequestBodies(limits);
  const newRequest = () => ({
    exchange: { bodyLength: 0, signal: new AbortController().signal },
    payer: { limitedBy: tenant('a'), flow: 'user' },
    ...{ info: { path: '/api' }, body: { bytes: Buffer.alloc(0) }, headMemoryBytes: HEAD_BYTES },
  });
  const first = newRequest();
  await bodies.read(first);
  let received = 0;
  const waiting = Array.from({ length: WAITING }, newRequest).map(async (request) => {
    await bodies.read(request);
    received++;
    bodies.release(request);
  });
  await nextTurn();
  assert.equal(received, 0);
  bodies.release(first);
  await Promise.all(waiting);
  assert.equal(received, WAITING);
});
