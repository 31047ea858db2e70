import assert from 'node:assert/strict';
import { it } from 'node:test';
import { LIMITS } from '../../src/http/limits.ts';
import { Uploads } from '../../src/proxy/buffering/request-bodies.ts';
import { tenant } from '../admission/model.ts';

it('lets in any number of waiting requests that each leave at once', () => {
  const HEAD_BYTES = 9000;
  const WAITING = 20_000;
  const uploads = new Uploads({
    ...LIMITS,
    uploadBudgetBytes: HEAD_BYTES,
    waitingUploadBudgetBytes: Infinity,
  });
  const payer = { limitedBy: tenant('a'), flow: 'user' };
  const receive = (received) =>
    uploads.receive({}, payer, HEAD_BYTES, 0, { received, refused: assert.fail });
  const releaseFirst = receive(() => {});
  let received = 0;
  for (let count = 0; count < WAITING; count++) {
    const release = receive(() => {
      received++;
      release();
    });
  }
  assert.equal(received, 0);
  releaseFirst();
  assert.equal(received, WAITING);
});
