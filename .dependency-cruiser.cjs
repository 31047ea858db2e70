// What each folder of src may import, types included. All but the scheduler may also use `util`.
const MAY_IMPORT = {
  util: [],
  scheduler: [],
  kube: [],
  http: ['kube'],
  concurrency: ['scheduler'],
  kubeconfig: ['telemetry/log.ts'],
  upstream: ['http', 'kube', 'kubeconfig', 'concurrency/sampling/sampler.ts', 'telemetry/log.ts'],
  'kube-client': ['kube', 'kubeconfig', 'upstream', 'telemetry/log.ts'],
  policy: ['kube', 'kube-client', 'telemetry/log.ts'],
  telemetry: ['kube', 'policy'],
  tenancy: ['kube', 'policy'],
  admission: ['concurrency', 'kube', 'policy', 'scheduler', 'telemetry'],
  auth: [
    'http',
    'kube',
    'kube-client',
    'kubeconfig',
    'telemetry/log.ts',
    'upstream/servers/server-client.ts',
  ],
  server: ['auth', 'http', 'kube', 'kube-client', 'telemetry/log.ts'],
  replicas: ['admission', 'kube-client', 'policy', 'scheduler', 'telemetry'],
  direct: [
    'admission',
    'concurrency',
    'kube',
    'kube-client',
    'policy',
    'replicas',
    'scheduler',
    'telemetry',
    'tenancy',
    'upstream',
    'usage/history',
  ],
  usage: ['admission/cost', 'concurrency', 'kube', 'policy', 'scheduler', 'telemetry', 'tenancy'],
  survey: ['kube', 'kube-client', 'policy', 'tenancy'],
  install: [
    'http',
    'kube',
    'kube-client',
    'proxy',
    'server/tls/issue-certificate.ts',
    'telemetry/log.ts',
  ],
  'front-door': [
    'admission',
    'kube',
    'kube-client',
    'policy',
    'server',
    'telemetry/log.ts',
    'tenancy',
  ],
  doctor: [
    'direct/sampling/dump.ts',
    'front-door',
    'install',
    'kube',
    'kube-client',
    'policy',
    'replicas/lease',
  ],
  proxy: ['admission', 'auth', 'http', 'kube', 'policy', 'telemetry', 'tenancy', 'upstream'],
  operator: [
    'admission',
    'auth',
    'concurrency',
    'http',
    'kube',
    'kube-client',
    'policy',
    'proxy',
    'telemetry',
    'tenancy',
    'usage',
  ],
};

const WITHOUT_IO = '^src/(scheduler|concurrency|admission|tenancy|policy/(schema|yaml))/';
const IO = '^(child_process|dns|fs|https?|http2|net|tls|worker_threads)($|/)|/undici/';

const forbid = (name, from, to) => ({ name, severity: 'error', from, to });

module.exports = {
  forbidden: [
    forbid('no-cycles', {}, { circular: true }),
    forbid('no-io', { path: WITHOUT_IO }, { path: `${IO}|^src/(kube-client|util/files)` }),
    forbid('no-harness-in-src', { path: '^src/' }, { path: '^(bench|test|scripts)/' }),
    forbid('not-in-the-image', { path: '^src/' }, { dependencyTypes: ['npm-dev', 'npm-optional'] }),
    ...Object.entries(MAY_IMPORT).map(([folder, others]) => {
      const allowed = [folder, ...others, ...(folder === 'scheduler' ? [] : ['util'])];
      const to = { path: '^src/', pathNot: `^src/(${allowed.join('|')})($|/)` };
      return forbid(`imports-of-${folder}`, { path: `^src/${folder}/` }, to);
    }),
  ],
  options: { tsPreCompilationDeps: true, doNotFollow: { path: 'node_modules' } },
};
