import { Option, type Command } from 'commander';
import { readAuditPolicy } from '../../doctor/checks/audit.ts';
import { checkFrontDoor } from '../../doctor/checks/front-door.ts';
import { checkNoRoutedPods } from '../../doctor/checks/routing.ts';
import { examine, type CheckedFinding } from '../../doctor/doctor.ts';
import { fault } from '../../doctor/finding.ts';
import { findInstall, readInstall } from '../../doctor/installed.ts';
import type { InstallName } from '../../install/names.ts';
import type { Api } from '../../kube-client/objects.ts';
import { printable } from '../../util/printable.ts';
import { askClusterOf } from '../client/cluster-client.ts';
import { addClusterOptions, installOption, outputOption, type ClusterFlags } from '../flags.ts';
import { jsonText } from '../output/terminal.ts';

interface DoctorFlags extends ClusterFlags {
  readonly install?: InstallName;
  readonly auditPolicy?: string;
  readonly beforeUninstall?: boolean;
  readonly output: string;
}

export function addCommand(program: Command): void {
  addClusterOptions(program.command('doctor'))
    .description('check an install through the API server, and say what to do; exits 1 on a fault')
    .addOption(installOption())
    .option('--audit-policy <file>', "also check the API server's audit policy")
    .addOption(
      new Option('--before-uninstall', 'check only that no pod needs the proxy').conflicts(
        'auditPolicy',
      ),
    )
    .addOption(outputOption())
    .action(doctor);
}

async function doctor(flags: DoctorFlags): Promise<void> {
  const findings = await askClusterOf(flags, (api) => findingsOf(api, flags));
  const healthy = findings.every(({ level }) => level !== 'fault');
  process.stdout.write(
    flags.output === 'json' ? jsonText({ healthy, findings }) : findings.map(linesOf).join(''),
  );
  if (!healthy) process.exitCode = 1;
}

async function findingsOf(api: Api, flags: DoctorFlags): Promise<CheckedFinding[]> {
  if (flags.beforeUninstall) return [{ check: 'routing', ...(await checkNoRoutedPods(api)) }];
  const auditPolicy =
    flags.auditPolicy === undefined ? undefined : readAuditPolicy(flags.auditPolicy);
  const install = flags.install ?? (await findInstall(api));
  const installed = await readInstall(api, install);
  const frontDoor = (await checkFrontDoor(api)).map((finding) => ({
    check: 'front-door',
    ...finding,
  }));
  if (installed) return [...frontDoor, ...(await examine(installed, auditPolicy))];
  if (frontDoor.length > 0 && !flags.install) return frontDoor;
  const message = `there is no Deployment ${install.namespace}/${install.name}`;
  return [{ check: 'replicas', ...fault(message, 'install the chart, or pass --install') }];
}

function linesOf({ level, check, message, advice }: CheckedFinding): string {
  const head = `${(level === 'fault' ? 'FAULT' : level).padEnd(9)}${check.padEnd(13)}`;
  const next =
    advice === undefined ? '' : `${' '.repeat(head.length)}To do: ${printable(advice)}\n`;
  return `${head}${printable(message)}\n${next}`;
}
