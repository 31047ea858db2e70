// A delay relay in a process of its own, so that nothing else makes its timers late. It is sent its
// settings, and answers with its port.
import { startDelayRelay } from './delay-relay.ts';

export interface RelaySettings {
  readonly upstreamPort: number;
  readonly delayMs: number;
}

process.once('message', ({ upstreamPort, delayMs }: RelaySettings) => {
  void startDelayRelay(upstreamPort, { delayMs }).then(({ port }) => process.send?.(port));
});
process.on('disconnect', () => process.exit());
