import { execFile, type ChildProcess } from 'node:child_process';
import { mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { parse, stringify } from 'yaml';
import { issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import type { KeyPair } from '../../src/util/pem.ts';
import { startEtcd } from '../sandbox/control-plane.ts';
import { freePort } from '../sandbox/free-port.ts';
import { locatePrograms, type ProgramFinder } from '../sandbox/programs.ts';
import { EVENKEEL_PATH } from '../sandbox/proxy-process.ts';
import { waitUntil } from '../sandbox/wait-until.ts';
import { Workspace } from '../sandbox/workspace.ts';
import { Client } from './client.ts';

/** kubeadm refuses a loopback address. It is given one that is kept for examples, and `local` replaces that. */
const ADVERTISED = '192.0.2.10';
const NODE_ADDRESS = '127.0.0.2';
const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    {
      level: 'Metadata',
      verbs: ['list', 'watch'],
      users: ['system:kube-controller-manager', 'system:kube-scheduler'],
    },
    {
      level: 'Metadata',
      resources: [{ group: 'authentication.k8s.io', resources: ['selfsubjectreviews'] }],
    },
  ],
};

interface StaticPod {
  readonly spec: { readonly containers: [{ command?: string[]; args?: string[] }] };
}

/** A control-plane node as kubeadm's phases write it, in a temporary folder, with processes in place of pods. */
export class KubeadmNode {
  readonly workspace = new Workspace();
  readonly url: string;
  private readonly clients: Client[] = [];

  private constructor(
    readonly programs: ProgramFinder,
    readonly port: number,
    readonly adminPort: number,
  ) {
    this.url = `https://${NODE_ADDRESS}:${port}`;
  }

  /** Writes all files, and starts only etcd. */
  static async prepare(hasFrontDoor: boolean): Promise<KubeadmNode> {
    const node = new KubeadmNode(await locatePrograms(), await freePort(), await freePort());
    await node.writeFiles(hasFrontDoor).catch(async (error: unknown) => {
      await node.close();
      throw error;
    });
    return node;
  }

  path(name: string): string {
    return join(this.workspace.directory, name);
  }

  read(name: string): string {
    return readFileSync(this.path(name), 'utf8');
  }

  async run(program: string, args: readonly string[], env = {}): Promise<string> {
    return (await promisify(execFile)(program, args, { env: { ...process.env, ...env } })).stdout;
  }

  /** With the arguments of its manifest, and then `more`. Its output goes to NAME.log. */
  start(name: string, more: readonly string[] = [], stateHome = 'state'): ChildProcess {
    const isProxy = name === 'evenkeel';
    const pod = parse(
      this.read(isProxy ? 'evenkeel/evenkeel.yaml' : `manifests/${name}.yaml`),
    ) as StaticPod;
    const { command = [], args = [] } = pod.spec.containers[0];
    const words = [...command.slice(1), ...args].map((word) =>
      word.startsWith('--advertise-address') ? word : this.local(word),
    );
    const log = openSync(this.path(`${name}.log`), 'a');
    return this.workspace.spawn(
      isProxy ? process.execPath : this.programs(name),
      [...(isProxy ? [EVENKEEL_PATH] : []), ...words, ...more],
      {
        stdio: ['ignore', log, log],
        env: { ...process.env, XDG_STATE_HOME: this.path(stateHome) },
      },
    );
  }

  async untilReady(url = this.url): Promise<void> {
    const client = this.client({}, {}, url);
    await waitUntil(
      'the API server',
      async () => (await client.send('GET', '/readyz')).status === 200,
    );
  }

  issue(commonName: string, organizations: string[] = [], authority = 'ca'): Promise<KeyPair> {
    const issuer = {
      cert: this.read(`pki/${authority}.crt`),
      key: this.read(`pki/${authority}.key`),
    };
    return issueCertificate(issuer, { commonName, organizations, usage: 'client' });
  }

  client(pair: Partial<KeyPair>, headers = {}, url = this.url): Client {
    const client = new Client(url, { ca: this.read('pki/ca.crt'), ...pair }, headers);
    this.clients.push(client);
    return client;
  }

  kubectl(...args: string[]): Promise<string> {
    return this.run(this.programs('kubectl'), [
      `--kubeconfig=${this.path('super-admin.conf')}`,
      `--cache-dir=${this.path('cache')}`,
      ...args,
    ]);
  }

  async installPolicy(policy: string): Promise<void> {
    await this.kubectl('apply', '-f', this.path('evenkeel/rbac.yaml'));
    await this.kubectl(
      '-n',
      'evenkeel',
      'create',
      'configmap',
      'evenkeel-policy',
      `--from-literal=policy.yaml=${policy}`,
    );
  }

  /** Runs `evenkeel front-door` and its script, as on a real node. */
  async prepareFrontDoor(): Promise<void> {
    const script = await this.run(process.execPath, [
      ...[EVENKEEL_PATH, 'front-door', '--image=evenkeel', `--admin-port=${this.adminPort}`],
      ...[
        `--manifest=${this.path('unpatched/kube-apiserver.yaml')}`,
        `--dir=${this.path('evenkeel')}`,
      ],
    ]);
    await this.run('sh', [this.workspace.write('front-door.sh', script)]);
  }

  async close(): Promise<void> {
    for (const client of this.clients) client.close();
    await this.workspace.close();
  }

  private local(text: string): string {
    return text
      .replaceAll(ADVERTISED, NODE_ADDRESS)
      .replaceAll('/etc/kubernetes', this.workspace.directory);
  }

  private async writeFiles(hasFrontDoor: boolean): Promise<void> {
    const { workspace } = this;
    const kubeadm = this.programs('kubeadm');
    const etcdPort = await startEtcd(workspace, this.programs('etcd'));
    const kubernetesVersion = (await this.run(kubeadm, ['version', '-o', 'short'])).trim();

    const apiVersion = 'kubeadm.k8s.io/v1beta3';
    const withoutPort = { extraArgs: { 'secure-port': '0' } };
    const cluster = {
      ...{
        apiVersion,
        kind: 'ClusterConfiguration',
        kubernetesVersion,
        certificatesDir: this.path('pki'),
      },
      featureGates: { PublicKeysECDSA: true },
      etcd: { external: { endpoints: [`http://127.0.0.1:${etcdPort}`] } },
      apiServer: {
        certSANs: [NODE_ADDRESS],
        extraArgs: {
          'bind-address': NODE_ADDRESS,
          'audit-policy-file': workspace.write('audit-policy.json', JSON.stringify(AUDIT_POLICY)),
          'audit-log-path': this.path('audit.log'),
        },
      },
      ...{ controllerManager: withoutPort, scheduler: withoutPort },
    };
    const phase = (args: string[], folder: string, patches?: object): Promise<string> => {
      const init = {
        ...{ apiVersion, kind: 'InitConfiguration', patches },
        localAPIEndpoint: { advertiseAddress: ADVERTISED, bindPort: this.port },
        nodeRegistration: { name: 'control-plane', criSocket: `unix://${this.path('no.sock')}` },
      };
      const config = workspace.write(
        'kubeadm.yaml',
        [init, cluster].map((each) => stringify(each)).join('---\n'),
      );
      return this.run(kubeadm, ['init', 'phase', ...args, `--config=${config}`], {
        KUBEADM_INIT_DRYRUN_DIR: this.path(folder),
      });
    };
    await phase(['certs', 'all'], '');
    await phase(['kubeconfig', 'all', `--kubeconfig-dir=${workspace.directory}`], '');
    for (const name of ['super-admin', 'controller-manager', 'scheduler'].map(
      (each) => `${each}.conf`,
    ))
      writeFileSync(this.path(name), this.local(this.read(name)));
    // Only a dry run writes manifests to a folder of our choice.
    const manifests = ['control-plane', 'all', '--dry-run'];
    for (const folder of ['manifests', 'unpatched']) mkdirSync(this.path(folder));
    await phase(manifests, hasFrontDoor ? 'unpatched' : 'manifests');
    if (!hasFrontDoor) return;
    await this.prepareFrontDoor();
    await phase(manifests, 'manifests', { directory: this.path('evenkeel/patches') });
  }
}
