import { randomBytes, randomInt } from 'node:crypto';

/** About what the server adds to a ConfigMap: names, times and managed fields. */
const METADATA_BYTES = 440;
const COMPONENTS = ['frontend', 'checkout', 'inventory', 'payments', 'search', 'gateway'];

/**
 * Text of such a length that a ConfigMap holding it is about `bytes` of JSON. Like a real object it
 * is mostly boilerplate around a few unique names, so that gzip shrinks a LIST some seven times.
 */
export function paddingFor(bytes: number): string {
  let text = '';
  while (text.length < bytes) {
    const name = COMPONENTS[randomInt(COMPONENTS.length)] ?? '';
    const id = randomBytes(16).toString('hex');
    text +=
      `name: ${name}, image: registry.example/${name}:${id}, imagePullPolicy: IfNotPresent, ` +
      `containerPort: ${randomInt(1024, 10_000)}, protocol: TCP, cpu: ${randomInt(1, 10)}00m, ` +
      'terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File; ';
  }
  return text.slice(0, bytes - METADATA_BYTES);
}
