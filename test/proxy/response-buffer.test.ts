import assert from 'node:assert/strict';
import { it } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { LIMITS } from '../../src/http/limits.ts';
import { ReplyBuffer, ReplyBuffers } from '../../src/proxy/buffering/response-buffer.ts';

it('wakes a source that it stopped, though a late chunk found room that others had freed', async (t) => {
  const all = new ReplyBuffers(LIMITS);
  t.after(() => all.stop());
  const payer = { limitedBy: { name: 'a' } };
  const exchange = { write: (_bytes, onWritten) => process.nextTick(onWritten) };
  const replyHasRoom = t.mock.fn();
  const reply = new ReplyBuffer(all, exchange, payer, 'short', { replyHasRoom });

  all.budget.take(payer, LIMITS.replyBudgetBytes);
  assert.equal(reply.push(Buffer.alloc(20_000)), false);
  all.budget.giveBack(payer, LIMITS.replyBudgetBytes);
  reply.push(Buffer.alloc(1));
  await nextTurn();

  assert.equal(replyHasRoom.mock.callCount(), 1);
  assert.equal(reply.push(Buffer.alloc(20_000)), true);
});
