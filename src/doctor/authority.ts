import type { V1ConfigMap, V1Secret } from '@kubernetes/client-node';
import type { X509Certificate } from 'node:crypto';
import { dataOf } from '../install/certificate/secret.ts';
import type { SecretData } from '../install/certificate/renewal.ts';
import { CA_KEY, caConfigMapOf, pathOf, type InstallName } from '../install/names.ts';
import { allowing, getObject, type Api } from '../kube-client/objects.ts';
import { parseCertificates } from '../util/pem.ts';
import { readInstall, type Installed } from './installed.ts';

/** The Secret that the replicas serve, whether they read it themselves or have it mounted. */
export async function readServingSecret(
  installed: Installed,
): Promise<{ name: string; data: SecretData | undefined }> {
  const mounted = installed.podSpec?.volumes?.find(({ name }) => name === 'tls')?.secret;
  const name =
    installed.flag('--tls-secret-name') ?? mounted?.secretName ?? `${installed.name}-tls`;
  const secret = await getObject<V1Secret>(
    installed.api,
    pathOf(installed.namespace, 'secrets', name),
  );
  return { name, data: secret && dataOf(secret) };
}

/** What verifies an install's certificate, in PEM. Anyone may read the replicas' own CA; a given one takes the right to the Secret. */
export async function findAuthority(
  api: Api,
  install: InstallName,
  clusterAuthority: string,
): Promise<string | undefined> {
  const installed = await readInstall(api, install).catch(allowing(403));
  const secret = installed && (await readServingSecret(installed).catch(allowing(403)));
  const { [CA_KEY]: ca, 'tls.crt': chain } = secret?.data ?? {};
  if (ca) return ca;
  if (chain)
    return leadsTo(parseCertificates(chain, 'the serving certificate'), clusterAuthority)
      ? clusterAuthority
      : undefined;
  const path = pathOf(install.namespace, 'configmaps', caConfigMapOf(install));
  return (await getObject<V1ConfigMap>(api, path).catch(allowing(403)))?.data?.[CA_KEY];
}

/** Whether a CA of the bundle has signed a link of the chain, or is one. A tenant may have put anything in the bundle. */
export function leadsTo(chain: readonly X509Certificate[], bundle: string): boolean {
  try {
    return parseCertificates(bundle, '').some(({ publicKey, raw }) =>
      chain.some((link) => link.raw.equals(raw) || link.verify(publicKey)),
    );
  } catch {
    return false;
  }
}
