import { z } from 'zod';
import type { Brake } from '../../admission/brakes/brake.ts';
import type { ApiClient } from '../../kube-client/api-client.ts';
import { ownedByClusterRole } from '../../kube-client/objects.ts';
import { GROUP_LABEL, type GroupName } from '../../replicas/lease/lease.ts';
import type { WholeResponse } from '../../upstream/pools/buffered-request.ts';
import type { ApiCall } from '../../upstream/servers/server-client.ts';
import { parseJson } from '../../util/json.ts';
import { leaseSchemaSpec, levelSpec, schemaSpec } from './apf-objects.ts';
import { confinedSchema, NO_CONFINEMENT, type Confinement } from './confined.ts';

const APF = '/apis/flowcontrol.apiserver.k8s.io/v1';
const KINDS = {
  flowschemas: 'FlowSchema',
  prioritylevelconfigurations: 'PriorityLevelConfiguration',
};
const MANAGED_BY = 'app.kubernetes.io/managed-by';
const CONFINED_ANNOTATION = 'evenkeel.io/confined';
const TIMEOUT_MS = 15_000;

const objectSchema = z.object({
  metadata: z.object({
    uid: z.string(),
    labels: z.record(z.string(), z.string()).default({}),
    annotations: z.record(z.string(), z.string()).default({}),
  }),
  spec: z
    .looseObject({
      limited: z.looseObject({ borrowingLimitPercent: z.number().optional() }).optional(),
    })
    .optional(),
});
const annotationSchema = z.object({ version: z.literal(1), confined: z.array(confinedSchema) });

type ApfObject = z.output<typeof objectSchema>;
type Place = readonly [resource: keyof typeof KINDS, name: string];

/** The API server has said no, and will again until someone acts. */
export class ApfRefusal extends Error {}

/** A confinement as it was read, with the objects that hold it. */
export interface StoredConfinement extends Confinement {
  readonly objects: Readonly<Record<'level' | 'leases' | 'schema', ApfObject | undefined>>;
}

/** Keeps a confinement in APF's objects, which are its only record. It touches none that it has not labelled. */
export class ApfStore {
  /** Of the level, of the main FlowSchema, and of the ClusterRole that owns them if there is one. */
  readonly name: string;
  private readonly places: Readonly<Record<keyof StoredConfinement['objects'], Place>>;
  private readonly group: string;

  constructor(
    private readonly api: Pick<ApiClient, 'request'>,
    group: GroupName | undefined,
  ) {
    const name = (this.name = `${group?.name ?? 'evenkeel'}-confined`);
    this.group = group ? `${group.namespace}/${group.name}` : '';
    this.places = {
      level: ['prioritylevelconfigurations', name],
      leases: ['flowschemas', `${name}-leases`],
      schema: ['flowschemas', name],
    };
  }

  async read(): Promise<StoredConfinement> {
    const { places } = this;
    const [level, leases, schema] = await Promise.all(
      [places.level, places.leases, places.schema].map((place) => this.get(place)),
    );
    const text = schema?.metadata.annotations[CONFINED_ANNOTATION] ?? '';
    return {
      confined: annotationSchema.safeParse(parseJson(text)).data?.confined ?? [],
      size: 1 + (level?.spec?.limited?.borrowingLimitPercent ?? 0) / 100,
      objects: { level, leases, schema },
    };
  }

  /** Writes what differs. The main schema comes last and goes first, so no request meets half of the objects. */
  async write(
    before: StoredConfinement,
    after: Confinement,
    brakes: readonly Brake[],
  ): Promise<StoredConfinement> {
    const { places } = this;
    const { level, leases, schema } = before.objects;
    const { confined, size } = after;
    if (confined.length === 0) {
      await this.delete(places.schema, schema);
      await Promise.all([this.delete(places.leases, leases), this.delete(places.level, level)]);
      return {
        ...NO_CONFINEMENT,
        objects: { level: undefined, leases: undefined, schema: undefined },
      };
    }
    const annotation = JSON.stringify({ version: 1, confined });
    const isSame = schema?.metadata.annotations[CONFINED_ANNOTATION] === annotation;
    const isWhole = level && leases && schema;
    if (isWhole && isSame && size === before.size) return before;
    // An apply would take over what someone has just made under a name that was free.
    const [owners] = await Promise.all([
      ownedByClusterRole(this.api, this.name),
      isWhole ?? this.read(),
    ]);
    const [newLevel, newLeases] = await Promise.all([
      level && size === before.size
        ? level
        : this.apply(places.level, level, owners, levelSpec(size)),
      leases && isSame
        ? leases
        : this.apply(places.leases, leases, owners, leaseSchemaSpec(confined)),
    ]);
    const spec = schemaSpec(this.name, confined, brakes);
    const newSchema = isSame
      ? schema
      : await this.apply(places.schema, schema, owners, spec, {
          [CONFINED_ANNOTATION]: annotation,
        });
    return { ...after, objects: { level: newLevel, leases: newLeases, schema: newSchema } };
  }

  private async get(place: Place): Promise<ApfObject | undefined> {
    const response = await this.call('GET', place);
    if (response.status === 404) return undefined;
    const object = objectIn(response, `get ${place.join(' ')}`);
    const { labels, annotations } = object.metadata;
    if (labels[MANAGED_BY] === 'evenkeel' && (annotations[GROUP_LABEL] ?? '') === this.group)
      return object;
    throw new ApfRefusal(`${place.join(' ')} belongs to someone else; delete or rename it`);
  }

  /** RBAC can narrow the right to create by name only for an apply. */
  private async apply(
    place: Place,
    known: ApfObject | undefined,
    ownerReferences: object[],
    spec: object,
    annotations = {},
  ): Promise<ApfObject> {
    const [resource, name] = place;
    const metadata = {
      ...{ name, uid: known?.metadata.uid, ownerReferences },
      labels: { [MANAGED_BY]: 'evenkeel' },
      annotations: { ...annotations, [GROUP_LABEL]: this.group },
    };
    const body = { apiVersion: APF.slice('/apis/'.length), kind: KINDS[resource], metadata, spec };
    const more = { body, contentType: 'application/apply-patch+yaml' };
    return objectIn(
      await this.call('PATCH', place, more, '?fieldManager=evenkeel&force=true'),
      `write ${place.join(' ')}`,
    );
  }

  private async delete(place: Place, known: ApfObject | undefined): Promise<void> {
    if (known === undefined) return;
    const response = await this.call('DELETE', place, {
      body: { preconditions: { uid: known.metadata.uid } },
    });
    if (response.status !== 404) check(response, `delete ${place.join(' ')}`);
  }

  private call(
    method: ApiCall['method'],
    place: Place,
    more = {},
    query = '',
  ): Promise<WholeResponse> {
    return this.api.request({
      method,
      path: `${APF}/${place.join('/')}${query}`,
      timeoutMs: TIMEOUT_MS,
      ...more,
    });
  }
}

function check({ status, text }: WholeResponse, action: string): void {
  if (status < 300) return;
  const reason =
    z.object({ message: z.string() }).safeParse(parseJson(text)).data?.message ?? status;
  throw new ([400, 403, 422].includes(status) ? ApfRefusal : Error)(
    `the proxy cannot ${action}: ${reason}`.slice(0, 500),
  );
}

function objectIn(response: WholeResponse, action: string): ApfObject {
  check(response, action);
  return objectSchema.parse(JSON.parse(response.text));
}
