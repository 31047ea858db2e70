import type { Log } from '../../telemetry/log.ts';
import { followFiles, readText } from '../../util/files.ts';
import { parseKeyPair, type KeyPair } from '../../util/pem.ts';

/** The certificate with which the proxy speaks for callers, as the API server's front proxy. */
export class ProxyClientPair {
  current: KeyPair;
  onChange: (() => void) | undefined;

  constructor(certFile: string, keyFile: string, log: Log) {
    const read = (): KeyPair => {
      const cert = readText(certFile, '--proxy-client-cert-file');
      const key = readText(keyFile, '--proxy-client-key-file');
      return parseKeyPair({ cert, key }, certFile, keyFile);
    };
    this.current = read();
    const reload = (): void => {
      const latest = read();
      if (latest.cert === this.current.cert) return;
      this.current = latest;
      this.onChange?.();
      log.info('reloaded the proxy client certificate');
    };
    followFiles(() => [certFile, keyFile], reload, log);
  }
}
