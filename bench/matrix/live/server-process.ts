// The model server as an HTTPS server, in a process of its own.
import { once } from 'node:events';
import { createSecureServer } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { takeOrders } from '../../sandbox/helper-process.ts';
import { ModelServer } from '../../simulator/model/model-server.ts';
import { seededRandom } from '../../simulator/seeded-random.ts';
import { VirtualClock } from '../../simulator/virtual-clock.ts';
import type { Cell } from '../cells.ts';
import { outsideLoadOf, serverOf } from '../workload.ts';
import { answer } from './model-api.ts';

const SESSION_MEMORY_MB = 1000;
/** As in kube-apiserver. Node's 64 KiB would bound the writes of a distant client. */
const UPLOAD_WINDOW_BYTES = 100 * 256 * 1024;

// The model keeps exact time on a virtual clock that follows the real one. A timer that comes late
// then delays a response, but never leaves a worker idle.
const clock = new VirtualClock();
const catchUp = (): void => clock.advance(Math.max(0, performance.now() - clock.nowMs()));
setInterval(catchUp, 1);

let startOutsideLoad: (() => () => void) | undefined;
let stopOutsideLoad: (() => void) | undefined;

const orders = {
  /** Gives the port. */
  async listen(plan: { cell: Cell; seed: number; cert: string; key: string }): Promise<number> {
    const { cell, seed, cert, key } = plan;
    // The relay in front supplies the distance.
    const model = { ...serverOf(cell), networkMs: 0, jitterMs: 0 };
    // The clients use the seed and the next; noise must not go with their costs.
    const server = new ModelServer(clock, seededRandom(seed + 2), model);
    const outside = outsideLoadOf(cell);
    startOutsideLoad = () => server.startOutsideLoad(outside.requests, outside.cpuMs);

    const options = { allowHTTP1: true, noDelay: true, maxSessionMemory: SESSION_MEMORY_MB };
    const https = createSecureServer({ ...options, cert, key }, (request, response) => {
      let body = '';
      request.on('data', (chunk: Buffer) => (body += chunk.toString()));
      request.on('end', () => {
        catchUp();
        answer(server, request, body, response);
      });
    });
    https.on('session', (session) => session.setLocalWindowSize(UPLOAD_WINDOW_BYTES));
    await once(https.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
    return (https.address() as AddressInfo).port;
  },

  setOutsideLoad(isOn: boolean): void {
    catchUp();
    stopOutsideLoad?.();
    stopOutsideLoad = isOn ? startOutsideLoad?.() : undefined;
  },
};
export type ServerOrders = typeof orders;

takeOrders(orders);
