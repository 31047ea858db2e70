import { parentPort } from 'node:worker_threads';
import { read, type ReadTask } from './reader.ts';

// The YAML parser looks at the environment for every token, which costs a third of its time.
process.env = {};

// JSON, as the other side parses it several times faster than it would take in a structured clone.
parentPort?.on('message', (task: ReadTask) => parentPort?.postMessage(JSON.stringify(read(task))));
