/** Settles as `pending` does, unless the signal aborts or the time runs out first. */
export function race<T>(
  pending: Promise<T>,
  signal: AbortSignal,
  timeout?: { readonly ms: number; readonly error: () => Error },
): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => fail(signal.reason as Error);
    const timer = timeout && setTimeout(() => fail(timeout.error()), timeout.ms);
    const stop = (): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    };
    const fail = (error: Error): void => (stop(), reject(error));
    pending.then((value) => (stop(), resolve(value)), fail);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort);
  });
}
