import { parentPort, workerData } from 'node:worker_threads';
import { readPolicy } from '../policy/read-policy.ts';

parentPort?.postMessage(readPolicy(workerData as Uint8Array));
