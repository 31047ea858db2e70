import { ignore } from './errors.ts';

/** The part of `AbortSignal` that a wait needs. */
export interface Signal {
  readonly aborted: boolean;
  readonly reason: unknown;
  addEventListener(type: 'abort', listener: () => void): void;
  removeEventListener(type: 'abort', listener: () => void): void;
}

/** Node 20's own `AbortSignal` would add a tenth or more to the CPU time of a small request. */
export class RequestSignal implements Signal {
  aborted = false;
  reason: unknown;
  private listeners: (() => void)[] = [];

  addEventListener(_type: 'abort', listener: () => void): void {
    this.listeners.push(listener);
  }

  removeEventListener(_type: 'abort', listener: () => void): void {
    this.listeners = this.listeners.filter((each) => each !== listener);
  }

  abort(reason: Error): void {
    this.aborted = true;
    this.reason = reason;
    for (const listener of this.listeners) listener();
  }
}

/** Settles as `pending` does, unless the signal aborts or the time runs out first. */
export function race<T>(
  pending: Promise<T>,
  signal: Signal,
  timeout?: { readonly ms: number; readonly error: () => Error },
): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => fail(signal.reason as Error);
    const timer = timeout && setTimeout(() => fail(timeout.error()), timeout.ms);
    const stop = (): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    };
    const fail = (error: Error): void => {
      stop();
      reject(error);
    };
    pending.then((value) => {
      stop();
      resolve(value);
    }, fail);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort);
  });
}

/** Resolves after the time, or as soon as the signal aborts. */
export async function pause(ms: number, signal: Signal): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  await race(new Promise((resolve) => (timer = setTimeout(resolve, ms))), signal).catch(ignore);
  clearTimeout(timer);
}
