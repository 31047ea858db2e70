import { setTimeout as delay } from 'node:timers/promises';
import type { AuthRequest } from './authenticator.ts';
import { WaitingRoom } from './waiting-room.ts';

const PROMPT_ANSWERS_PER_SECOND = 100;
const HOLD_MS = 250;
const ROOM_BYTES = 48 * 1024 * 1024;

/** An answer of the proxy's own passes no queue, so a client that loops on such would take the CPU. */
export class AnswerPacer {
  private readonly room = new WaitingRoom(ROOM_BYTES);

  /** Answers at once, unless the connection has had its fill for this second. */
  pace(authRequest: AuthRequest, answer: () => void): void {
    const { pace } = authRequest.client;
    const nowMs = performance.now();
    if (nowMs - pace.sinceMs >= 1000) [pace.answers, pace.sinceMs] = [0, nowMs];
    const isOver = ++pace.answers > PROMPT_ANSWERS_PER_SECOND;
    const isHeld = isOver && this.room.waitFor(authRequest, () => delay(HOLD_MS), answer);
    if (!isHeld) answer();
  }
}
