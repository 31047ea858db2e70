import { configMap, configMapsPath, WRITTEN_OBJECTS, type ObjectRole } from '../load/calls.ts';
import { paddingFor } from '../load/padding.ts';
import type { Objects } from '../load/plan.ts';
import { sends, tenantNames, type Scenario } from '../scenario/scenario.ts';
import { mapConcurrently, RUN_LABEL, type Admin } from './admin.ts';
import type { Testbed } from './testbed.ts';

const TOKEN_LIFETIME_SECONDS = 24 * 3600;
const RBAC = 'rbac.authorization.k8s.io';

/** What a scenario needs in the cluster. */
export interface Fixture {
  readonly objects: Objects;
  /** By load: for each copy of its tenant, the tokens of its identities. */
  readonly tokens: ReadonlyMap<string, readonly (readonly string[])[]>;
  /** An identity of its own for the webhook, in the tenant whose writes call it. */
  readonly webhookToken: string | undefined;
}

/** Makes namespaces, service accounts and objects, each once for all the scenarios that need it. */
export class Fixtures {
  private readonly made = new Map<string, Promise<unknown>>();
  private readonly collections: string[] = [];

  constructor(
    private readonly testbed: Testbed,
    private readonly signal: AbortSignal,
  ) {}

  async prepare(scenario: Scenario): Promise<Fixture> {
    const objects = await this.objects(scenario);
    await this.grant(scenario, objects);
    const tokens = new Map<string, string[][]>();
    let webhookToken: string | undefined;
    for (const tenant of scenario.tenants) {
      const names = tenantNames(tenant);
      for (const { name: load, identities, mix } of tenant.loads) {
        const accounts = names.flatMap((name) =>
          range(identities).map((at) => [name, `${load}-${at}`] as const),
        );
        const all = await mapConcurrently(accounts, this.signal, (pair) => this.token(...pair));
        const ofCopies = names.map((_, at) => all.slice(at * identities, (at + 1) * identities));
        tokens.set(load, ofCopies);
        if (mix.some(({ kind }) => kind === 'webhook-write')) {
          webhookToken ??= await this.token(names[0] ?? tenant.name, 'webhook');
        }
      }
    }
    return { objects, tokens, webhookToken };
  }

  private async objects(scenario: Scenario): Promise<Objects> {
    const { count, bytes } = scenario.objects;
    const size = `${count} x ${bytes}`;
    if (!this.collections.includes(size)) this.collections.push(size);
    const number = this.collections.indexOf(size) + 1;
    // Apart, so that writes neither grow the LISTs nor wake the watches.
    const readNamespace = await this.namespace(`evenkeel-reads-${number}`);
    const writeNamespace = await this.namespace(`evenkeel-writes-${number}`);
    await this.seed(readNamespace, 'read', count, bytes);
    for (const role of ['write', 'webhook-write'] as const) {
      if (sends(scenario, role)) await this.seed(writeNamespace, role, WRITTEN_OBJECTS, bytes);
    }
    return { readNamespace, writeNamespace, count, bytes };
  }

  private seed(
    namespace: string,
    role: ObjectRole,
    count: number,
    bytes: number,
  ): Promise<unknown> {
    return this.once(`objects ${namespace} ${role}`, () =>
      mapConcurrently(range(count), this.signal, async (at) => {
        await this.create(configMapsPath(namespace), configMap(role, at, paddingFor(bytes)));
      }),
    );
  }

  private namespace(shortName: string): Promise<string> {
    return this.once(`namespace ${shortName}`, async () => {
      const name = this.testbed.namespaceOf(shortName);
      const labels = { [RUN_LABEL]: this.testbed.runId };
      await this.create('/api/v1/namespaces', { metadata: { name, labels } });
      return name;
    });
  }

  /** Lets the tenants' service accounts use the scenario's objects, and nothing else. */
  private async grant(scenario: Scenario, objects: Objects): Promise<void> {
    const subjects = scenario.tenants.flatMap(tenantNames).map((tenant) => ({
      apiGroup: RBAC,
      kind: 'Group',
      name: `system:serviceaccounts:${this.testbed.namespaceOf(tenant)}`,
    }));
    const verbsIn = [
      [objects.readNamespace, ['get', 'list', 'watch']],
      [objects.writeNamespace, ['update', 'create']],
    ] as const;
    for (const [namespace, verbs] of verbsIn) {
      const path = `/apis/${RBAC}/v1/namespaces/${namespace}`;
      await this.once(`role ${namespace}`, () =>
        this.create(`${path}/roles`, {
          metadata: { name: 'load' },
          rules: [{ apiGroups: [''], resources: ['configmaps'], verbs }],
        }),
      );
      await this.once(`binding ${namespace} ${JSON.stringify(subjects)}`, () =>
        this.create(`${path}/rolebindings`, {
          metadata: { generateName: 'load-' },
          roleRef: { apiGroup: RBAC, kind: 'Role', name: 'load' },
          subjects,
        }),
      );
    }
  }

  private token(tenant: string, account: string): Promise<string> {
    return this.once(`token ${tenant} ${account}`, async () => {
      const path = `/api/v1/namespaces/${await this.namespace(tenant)}/serviceaccounts`;
      await this.create(path, { metadata: { name: account } });
      const { status } = await this.testbed.admin.call<{ status: { token: string } }>(
        'POST',
        `${path}/${account}/token`,
        { spec: { expirationSeconds: TOKEN_LIFETIME_SECONDS } },
      );
      return status.token;
    });
  }

  private create(path: string, object: object): Promise<unknown> {
    return this.testbed.admin.call('POST', path, object);
  }

  private once<T>(key: string, make: () => Promise<T>): Promise<T> {
    if (!this.made.has(key)) this.made.set(key, make());
    return this.made.get(key) as Promise<T>;
  }
}

/**
 * Once the watch cache drops the last change before an informer's version, which it may do after 75 s,
 * the server answers that informer's next watch with 410. A resource in use always has a younger one.
 */
export async function changeRecently(admin: Admin, objects: Objects): Promise<void> {
  const metadata = { generateName: 'recent-' };
  await admin.call('POST', configMapsPath(objects.writeNamespace), { metadata });
}

function range(length: number): number[] {
  return Array.from({ length }, (_, at) => at);
}
