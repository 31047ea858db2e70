import assert from 'node:assert/strict';
import { it } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { LIMITS } from '../../src/http/limits.ts';
import { ResponseBuffer, ResponseBuffers } from '../../src/proxy/buffering/response-buffer.ts';

it('wakes a source that it stopped, though a late chunk found room that others had freed', async (t) => {
  const all = new ResponseBuffers(LIMITS, { isNarrow: false });
  t.after(() => all.stop());
  const payer = { limitedBy: { name: 'a' } };
  const exchange = { write: (_bytes, onWritten) => process.nextTick(onWritten) };
  const responseHasRoom = t.mock.fn();
  const response = new ResponseBuffer(
    all,
    { exchange, payer, info: { lifetime: 'short' } },
    responseHasRoom,
  );

  all.budget.take(['a'], LIMITS.responseBudgetBytes);
  assert.equal(response.push(Buffer.alloc(20_000)), false);
  all.budget.giveBack(['a'], LIMITS.responseBudgetBytes);
  response.push(Buffer.alloc(1));
  await nextTurn();

  assert.equal(responseHasRoom.mock.callCount(), 1);
  assert.equal(response.push(Buffer.alloc(20_000)), true);
});
