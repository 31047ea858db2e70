import { Option, type Command } from 'commander';
import { completePolicy } from '../../policy/complete-policy.ts';
import { delegationOf } from '../../policy/policy.ts';
import { readDelegatedEntries, readPolicyEntries } from '../../policy/read-policy.ts';
import { readExplainQuery, type ExplainQuery } from '../../tenancy/explain/explain-query.ts';
import { explain, type Explanation } from '../../tenancy/explain/explain.ts';
import { homeNamespaceOf } from '../../tenancy/index/subject-index.ts';
import { Tenancy } from '../../tenancy/tenancy.ts';
import { UserError } from '../../util/errors.ts';
import { quote } from '../../util/printable.ts';
import type { ConnectionFlags } from '../client/connection.ts';
import { connect } from '../client/proxy-client.ts';
import { addConnectionOptions, outputOption } from '../flags.ts';
import { explanationText } from '../output/explain-text.ts';
import { jsonText } from '../output/terminal.ts';
import { readOrComplain } from '../read-input.ts';

interface ExplainFlags extends ConnectionFlags {
  readonly user?: string;
  readonly serviceaccount?: string;
  readonly group?: readonly string[];
  readonly extra?: readonly string[];
  readonly namespace?: string;
  readonly output: 'table' | 'json';
  readonly policy?: string;
  readonly label?: readonly string[];
  readonly tenantsFrom?: readonly string[];
}

const SERVICE_ACCOUNT = /^([^:/]+)[:/]([^:/]+)$/;
const LABEL = /^(?:([^:=]+):)?([^:=]+)=(.*)$/;

/** No list with commas, as a group from a directory has commas in its name. */
function repeated(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, text];
}

export function addCommand(program: Command): void {
  const command = program
    .command('explain')
    .description('show which tenant, flow and limits a caller gets, and by which rule')
    .option('--user <name>', "the caller's user name")
    .addOption(
      new Option(
        '--serviceaccount <namespace:name>',
        'the caller, if it is a service account',
      ).conflicts('user'),
    )
    .option('--group <name>', 'a group of the caller (repeats)', repeated)
    .option('--extra <key=value>', "an entry of the caller's extra (repeats)", repeated)
    .option('-n, --namespace <name>', "the request's namespace (default: none)")
    .addOption(outputOption())
    .optionsGroup('Offline, in place of asking the running proxy:')
    .addOption(
      new Option('--policy <file>', 'the policy; - for standard input').conflicts([
        'server',
        'operatorTokenFile',
      ]),
    )
    .option(
      '--label <[namespace:]key=value>',
      "a label of a namespace, by default the request's or else the service account's (repeats)",
      repeated,
    )
    .option(
      '--tenants-from <tenant=file>',
      "what a tenant's tenantsFrom ConfigMap holds (repeats)",
      repeated,
    )
    .action(showExplanation);
  addConnectionOptions(command);
}

async function showExplanation(flags: ExplainFlags): Promise<void> {
  const query = queryOf(flags);
  const asked = readExplainQuery(query);
  const explanation =
    flags.policy === undefined
      ? await askProxy(flags, query)
      : await explainOffline(flags.policy, flags, asked);
  if (explanation === undefined) return;
  process.stdout.write(
    flags.output === 'json' ? jsonText(explanation) : explanationText(explanation),
  );
}

function queryOf({
  user,
  serviceaccount,
  group = [],
  extra = [],
  namespace = '',
}: ExplainFlags): URLSearchParams {
  const query = new URLSearchParams({ user: user ?? usernameOf(serviceaccount), namespace });
  for (const name of group) query.append('group', name);
  for (const pair of extra) query.append('extra', pair);
  return query;
}

function usernameOf(serviceAccount: string | undefined): string {
  if (serviceAccount === undefined)
    throw new UserError('name the caller with --user or --serviceaccount');
  const [, namespace, name] = SERVICE_ACCOUNT.exec(serviceAccount) ?? [];
  if (namespace === undefined || name === undefined) {
    throw new UserError(`--serviceaccount takes NAMESPACE:NAME, not ${quote(serviceAccount)}`);
  }
  return `system:serviceaccount:${namespace}:${name}`;
}

async function askProxy(flags: ExplainFlags, query: URLSearchParams): Promise<Explanation> {
  if (flags.label ?? flags.tenantsFrom) {
    throw new UserError(
      "--label and --tenants-from need --policy; the running proxy knows the cluster's own",
    );
  }
  const [proxy] = await connect(flags);
  return proxy.call<Explanation>('GET', `explain?${query.toString()}`);
}

/** Gives undefined if a file has faults. */
async function explainOffline(
  file: string,
  { label = [], tenantsFrom = [] }: ExplainFlags,
  asked: ExplainQuery,
): Promise<Explanation | undefined> {
  const input = await readOrComplain(file, readPolicyEntries);
  if (input === undefined) return undefined;
  const tenancy = new Tenancy();
  tenancy.setPolicy(completePolicy(input.value));
  for (const [name, labels] of namespacesFor(asked, label)) {
    tenancy.setNamespace(name, Object.fromEntries(labels));
  }
  for (const pair of tenantsFrom) if (!(await delegate(tenancy, pair))) return undefined;

  const explanation = explain(tenancy, asked);
  const notes = [...explanation.notes];
  const { discover, tenants } = tenancy.index.policy;
  const readsLabels =
    discover.some(({ from }) => from === 'namespaceLabel') ||
    tenants.some(({ namespaceSelector }) => namespaceSelector);
  if (readsLabels && label.length === 0 && [...tenancy.namespaceNames()].length > 0) {
    notes.push('The policy reads the labels of namespaces; give them with --label.');
  }
  for (const name of new Set([explanation.tenant, explanation.onceAllowed?.tenant ?? ''])) {
    const source = tenancy.tenantNamed(name)?.tenantsFrom;
    if (source === undefined || tenantsFrom.some((pair) => pair.startsWith(`${name}=`))) continue;
    notes.push(
      `${name} may have sub-tenants in the ConfigMap ${source}; give it with --tenants-from.`,
    );
  }
  return { ...explanation, notes };
}

/** Takes it that the namespaces in question exist, with the label that the API server gives each. */
function namespacesFor(
  { user, namespace }: ExplainQuery,
  labelFlags: readonly string[],
): Map<string, Map<string, string>> {
  const names = [namespace, homeNamespaceOf(user) ?? ''].filter((name) => name !== '');
  const namespaces = new Map(
    names.map((name) => [name, new Map([['kubernetes.io/metadata.name', name]])]),
  );
  for (const flag of labelFlags) {
    const [, name = names[0] ?? '', key, value = ''] = LABEL.exec(flag) ?? [];
    if (key === undefined)
      throw new UserError(`--label takes [NAMESPACE:]KEY=VALUE, not ${quote(flag)}`);
    const labels = namespaces.get(name);
    if (labels === undefined) {
      throw new UserError(
        `--label ${quote(flag)} must be for the namespace of --namespace or of the service account`,
      );
    }
    labels.set(key, value);
  }
  return namespaces;
}

async function delegate(tenancy: Tenancy, pair: string): Promise<boolean> {
  const [, name = '', file] = /^([^=]+)=(.+)$/.exec(pair) ?? [];
  const tenant = tenancy.tenantNamed(name);
  if (file === undefined || tenant?.tenantsFrom === undefined) {
    throw new UserError(
      `--tenants-from takes TENANT=FILE for a tenant that has tenantsFrom, not ${quote(pair)}`,
    );
  }
  const input = await readOrComplain(file, (bytes) =>
    readDelegatedEntries(bytes, delegationOf(tenant)),
  );
  if (input) tenancy.setDelegated(name, tenant.tenantsFrom, input.value.tenants);
  return input !== undefined;
}
