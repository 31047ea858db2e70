import { createAuthority, issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import type { KeyPair } from '../../src/util/pem.ts';
import type { Workspace } from './workspace.ts';

export interface ServingFiles extends KeyPair {
  readonly certPath: string;
  readonly keyPath: string;
}

/** A new CA, and a pair that it signed for 127.0.0.1 and localhost. */
export async function makeServingFiles(
  workspace: Workspace,
): Promise<{ authority: KeyPair; serving: ServingFiles }> {
  const authority = await createAuthority('evenkeel-sandbox');
  const pair = await issueCertificate(authority, {
    commonName: 'localhost',
    usage: 'server',
    hosts: ['127.0.0.1', 'localhost'],
  });
  const certPath = workspace.write('serving.crt', pair.cert);
  const keyPath = workspace.write('serving.key', pair.key);
  return { authority, serving: { ...pair, certPath, keyPath } };
}
