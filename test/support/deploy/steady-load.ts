import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from '../clients/client.ts';

/**
 * Reads and writes until it is stopped. One client keeps connecting anew. As in Go's transport, the only request
 * that is sent again is one that crossed a GOAWAY, which HTTP/2 guarantees was not processed.
 */
export function steadyLoad(url: string, options, { clients = 3, pauseMs = 100 } = {}) {
  const result = { served: 0, failures: [] };
  const write = {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: '{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}',
  };
  let isStopped = false;
  const loops = Array.from({ length: clients }, async (_, index) => {
    let client = createClient(url, 'h2', options);
    for (; !isStopped; await sleep(pauseMs)) {
      const send = () =>
        index % 2
          ? client.send('/apis/authentication.k8s.io/v1/selfsubjectreviews', write)
          : client.send('/api');
      const { status, text } = await send()
        .catch((error) => (/REFUSED_STREAM/.test(error.message) ? send() : Promise.reject(error)))
        .catch((error) => ({ text: String(error) }));
      if (status < 300) result.served++;
      else result.failures.push(`${status} ${text}`);
      if (index > 0) continue;
      client.close();
      client = createClient(url, 'h2', options);
    }
    client.close();
  });
  return async () => {
    isStopped = true;
    await Promise.all(loops);
    return result;
  };
}
