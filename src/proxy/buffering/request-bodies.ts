import type { Limits } from '../../http/limits.ts';
import {
  bodyTooLarge,
  checkBodyLength,
  readBodyStart,
  type BodyStart,
} from '../../http/read-body.ts';
import { mayBeAggregated } from '../../kube/request/request-info.ts';
import { jitteredRetrySeconds, Rejection } from '../../kube/status.ts';
import type { Payer } from '../../policy/tenant.ts';
import { ignore } from '../../util/errors.ts';
import { MemoryBudget } from '../../util/memory-budget.ts';
import { race } from '../../util/signal.ts';
import { NO_BODY, UNREAD_BODY_BYTES, type ClassifiedRequest } from '../request-context.ts';
import { streamsItsBody } from '../upstream-request.ts';
import { holdersOf } from './holders.ts';

/** A head of this size is covered by the limit on queued requests. */
const ORDINARY_HEAD_BYTES = 8 * 1024;

interface Waiter {
  readonly request: ClassifiedRequest;
  readonly bytes: number;
  readonly resume: () => void;
}

/**
 * Reads request bodies into memory before they take a seat, so that a slow sender holds none. A
 * body's whole length is reserved first: half-read bodies that wait for each other would deadlock.
 */
export class RequestBodies {
  private readonly budget: MemoryBudget;
  private readonly waitingBudget: MemoryBudget;
  private readonly waitingByHolder = new Map<string, Set<Waiter>>();

  constructor(private readonly limits: Limits) {
    this.budget = new MemoryBudget(limits.uploadBudgetBytes);
    this.waitingBudget = new MemoryBudget(limits.waitingUploadBudgetBytes);
  }

  /** The memory stays reserved until `release`, even if this rejects. */
  async read(request: ClassifiedRequest): Promise<BodyStart> {
    const { exchange, payer, headMemoryBytes } = request;
    const { bodyBytes: maxBytes, sendMs } = this.limits;
    const length = streamsItsBody(request.info) ? 0 : exchange.bodyLength;
    if (length === 0 && headMemoryBytes <= ORDINARY_HEAD_BYTES) return request.body;
    // The API server refuses a longer body on sight, so only an aggregated one waits for a slow sender.
    const mayBeLonger = mayBeAggregated(request.info);
    if (!mayBeLonger) checkBodyLength(length, maxBytes);
    const bytes = headMemoryBytes + Math.min(length ?? maxBytes, maxBytes);
    if (this.budget.hasRoom(holdersOf(payer), bytes)) this.reserve(request, bytes);
    else await this.waitForRoom(request, bytes);
    const body = length === 0 ? request.body : await readBodyStart(exchange, maxBytes, sendMs);
    if (body.rest && !mayBeLonger) throw bodyTooLarge(maxBytes);
    this.reserve(request, headMemoryBytes + body.bytes.length);
    return body;
  }

  release(request: ClassifiedRequest): void {
    request.body = NO_BODY;
    this.reserve(request, 0);
  }

  private async waitForRoom(request: ClassifiedRequest, bytes: number): Promise<void> {
    const { payer, exchange } = request;
    const holders = holdersOf(payer);
    const heldBytes = Math.min(bytes, request.headMemoryBytes + UNREAD_BODY_BYTES);
    if (!this.waitingBudget.hasRoom(holders, heldBytes)) throw noRoom(payer);
    this.waitingBudget.take(holders, heldBytes);
    const key = holders.join();
    const waiters = this.waitingByHolder.get(key) ?? new Set();
    this.waitingByHolder.set(key, waiters);
    const waiter = { request, bytes, resume: ignore };
    const room = new Promise<void>((resume) => waiters.add(Object.assign(waiter, { resume })));
    try {
      const timeout = { ms: payer.limitedBy.queuing.maxWaitMs, error: () => noRoom(payer) };
      await race(room, exchange.signal, timeout);
    } finally {
      this.waitingBudget.giveBack(holders, heldBytes);
      waiters.delete(waiter);
      if (this.waitingByHolder.get(key)?.size === 0) this.waitingByHolder.delete(key);
    }
  }

  /** Makes this what the request holds in all. */
  private reserve(request: ClassifiedRequest, bytes: number): void {
    const change = bytes - (request.reserved?.bytes ?? 0);
    if (change === 0) return;
    // The payer may change meanwhile.
    const holders = request.reserved?.holders ?? holdersOf(request.payer);
    request.reserved = { holders, bytes };
    this.budget.take(holders, change);
    if (change > 0) return;
    for (const waiters of this.waitingByHolder.values()) {
      for (const waiter of waiters) {
        if (!this.budget.hasRoom(holdersOf(waiter.request.payer), waiter.bytes)) break;
        waiters.delete(waiter);
        this.reserve(waiter.request, waiter.bytes);
        waiter.resume();
      }
    }
  }
}

function noRoom({ limitedBy }: Payer): Rejection {
  const message = `Tenant "${limitedBy.name}" has used up the memory that Evenkeel keeps for its waiting requests. Send fewer large requests at once.`;
  return new Rejection(429, 'upload-memory', message, jitteredRetrySeconds());
}
