// Renders deploy/plain from the chart. After a change to the chart: npx tsx deploy/render.ts
import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { locateTool } from '../bench/sandbox/programs.ts';

export const CHART_PATH = fileURLToPath(new URL('chart', import.meta.url));

const HEADING =
  '# Rendered from deploy/chart by deploy/render.ts; change the chart, not this file.\n';
const NAMESPACE = `apiVersion: v1
kind: Namespace
metadata:
  name: evenkeel
  labels:
    pod-security.kubernetes.io/enforce: restricted
`;

const FOR_A_GIVEN_CERTIFICATE_ON_1_34 = [
  '--set=tls.secretName=evenkeel-tls',
  '--kube-version=1.34',
  '--api-versions=admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy',
];

/** What `helm template` prints for the release `evenkeel` in the namespace `evenkeel`. */
export async function renderChart(flags: readonly string[] = []): Promise<string> {
  const helm = await locateTool('helm', 'kubernetes-helm');
  const args = ['template', 'evenkeel', CHART_PATH, '--namespace=evenkeel', ...flags];
  const { stdout } = await promisify(execFile)(helm, args);
  return stdout.replaceAll(/^# Source: .*\n/gm, '').replaceAll(/\n{2,}(?=---$|(?![^]))/gm, '\n');
}

/** The text of each plain file, by its path. */
export async function renderPlainFiles(): Promise<Map<string, string>> {
  const optional = (value: string, file: string, ...flags: string[]): Promise<string> =>
    renderChart([`--set=${value}.enabled=true`, `--show-only=templates/${file}`, ...flags]);
  const files = {
    'evenkeel.yaml': NAMESPACE + (await renderChart(['--kube-version=1.29', '--no-hooks'])),
    'optional/route-pods.yaml': await optional(
      'podRouting',
      'route-pods.yaml',
      ...FOR_A_GIVEN_CERTIFICATE_ON_1_34,
    ),
    'optional/guard-labels.yaml': await optional('labelGuard', 'guard-labels.yaml'),
  };
  return new Map(
    Object.entries(files).map(([name, text]) => [
      fileURLToPath(new URL(`plain/${name}`, import.meta.url)),
      HEADING + text,
    ]),
  );
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [path, text] of await renderPlainFiles()) await writeFile(path, text);
}
