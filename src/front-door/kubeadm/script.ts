import { formatYaml } from '../../policy/format-policy.ts';
import { FRONT_PROXY_NAME, OWN_USER } from '../names.ts';
import {
  needed,
  ownKubeconfig,
  ownRights,
  serverPatch,
  staticPod,
  type NodeLayout,
} from './node-files.ts';

const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** A shell script, so that an SRE can read all that it will do before running it. */
export function scriptFor(node: NodeLayout): string {
  const file = (about: string, name: string, content: object): string =>
    `# ${about}\ncat > ${name} <<'END'\n${formatYaml(content)}END\n`;
  const authority = (flag: string): string => {
    const cert = needed(node, flag);
    return [cert, cert.replace(/(\.crt)?$/, '.key')].map(quoted).join(' ');
  };
  return `#!/bin/sh
# Writes Evenkeel's files for this control-plane node, and changes nothing that runs.
# Run it again to renew the certificates, which last a year. docs/front-door.md has the next steps.
set -eu
umask 077
mkdir -p ${quoted(`${node.dir}/patches`)}
cd ${quoted(node.dir)}

# issue FILE NAME CA_CERTIFICATE CA_KEY
issue() {
  echo 'extendedKeyUsage=clientAuth' > "$1.ext"
  openssl ecparam -name prime256v1 -genkey -noout -out "$1.key.new"
  openssl req -new -key "$1.key.new" -subj "/CN=$2" |
    openssl x509 -req -CA "$3" -CAkey "$4" -days 365 -set_serial "0x$(openssl rand -hex 16)" -extfile "$1.ext" -out "$1.crt.new"
  mv "$1.key.new" "$1.key"
  mv "$1.crt.new" "$1.crt"
  rm "$1.ext"
}
# For the proxy's own calls.
issue client ${OWN_USER} ${authority('--client-ca-file')}
# For speaking in callers' names. This one is as strong as cluster-admin.
issue front-proxy ${FRONT_PROXY_NAME} ${authority('--requestheader-client-ca-file')}

${[
  file('The way to the API server on this node.', 'kubeconfig.yaml', ownKubeconfig(node)),
  file("Apply this once for the cluster. It has the proxy's rights.", 'rbac.yaml', ownRights()),
  file('The static pod.', 'evenkeel.yaml', staticPod(node)),
  file(
    'Moves the API server and its probes to the loopback address.',
    'patches/kube-apiserver-evenkeel+json.yaml',
    serverPatch(node),
  ),
].join('\n')}`;
}
