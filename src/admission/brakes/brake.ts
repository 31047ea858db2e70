import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { jitteredRetrySeconds, Rejection } from '../../kube/status.ts';
import type { RequestInfo } from '../../kube/request/request-info.ts';
import { VERBS } from '../../kube/request/verbs.ts';
import { matchesPieces, piecesOf } from '../../policy/pattern.ts';
import type { Payer, Tenant } from '../../policy/tenant.ts';

export const MAX_BRAKE_MS = 7 * 24 * 3_600_000;
export const MAX_BRAKE_BYTES = 1024;
export const MAX_SETTER_LENGTH = 200;

const text = z.string().min(1);
const list = z.array(text).default([]);
export const brakeIdSchema = z.string().regex(/^[a-z0-9][a-z0-9-]{0,31}$/);

/** A request must match every part that is given, and one item of each list that has any. */
const specSchema = z.object({
  tenant: text.optional(),
  user: text.optional(),
  userAgent: text.optional(),
  verbs: z
    .array(
      text.toLowerCase().refine((verb) => VERBS.includes(verb), `write one of ${VERBS.join(', ')}`),
    )
    .default([]),
  resources: z.array(text.toLowerCase()).default([]),
  namespaces: list,
  /** 0 blocks. */
  qps: z.number().min(0).max(1e6),
  reason: text.optional(),
  /** A block also ends the watches and streams that are open. */
  endsOpen: z.boolean().optional(),
});

export function namesCallers({ tenant, user, userAgent }: Partial<BrakeSpec>): boolean {
  return (tenant ?? user ?? userAgent) !== undefined;
}

/** What an operator asks for. The same `id` at several replicas is one brake. */
export const brakeRequestSchema = specSchema
  .extend({
    id: brakeIdSchema.optional(),
    durationSeconds: z
      .number()
      .min(1)
      .max(MAX_BRAKE_MS / 1000),
  })
  .strict()
  .refine(namesCallers, 'name a tenant, a user or a userAgent')
  .refine(({ qps, endsOpen }) => qps === 0 || !endsOpen, 'endsOpen needs a qps of 0');

export const brakeSchema = specSchema
  .extend({
    id: brakeIdSchema,
    setBy: z.string().max(MAX_SETTER_LENGTH),
    expiresAt: z.iso.datetime(),
  })
  .refine((brake) => namesCallers(brake) && fitsInLease(brake));

export type BrakeSpec = z.output<typeof specSchema>;
export type BrakeRequest = z.output<typeof brakeRequestSchema>;
export type Brake = z.output<typeof brakeSchema>;

export function newBrakeId(): string {
  return `b-${randomBytes(4).toString('hex')}`;
}

export function fitsInLease(brake: object): boolean {
  return Buffer.byteLength(JSON.stringify(brake)) <= MAX_BRAKE_BYTES;
}

/** Who sends a request. */
export interface Sender {
  readonly payer: Payer;
  /** Differs from the payer's user where a front end impersonates. */
  readonly caller: string;
  readonly userAgent: string;
}

type Test = (text: string) => boolean;

function anyOf(patterns: readonly string[]): Test {
  const all = patterns.map(piecesOf);
  return (text) => all.length === 0 || all.some((pieces) => matchesPieces(pieces, text));
}

/** A brake's spec, ready to be tried on requests. */
export class BrakeMatcher {
  private readonly isUser: Test;
  private readonly isAgent: Test;
  private readonly isVerb: Test;
  private readonly isResource: Test;
  private readonly isNamespace: Test;

  constructor(private readonly config: BrakeSpec) {
    const { user, userAgent: agent } = config;
    this.isUser = anyOf(user === undefined ? [] : [user]);
    // People name the program, and leave out the version and platform that follow.
    this.isAgent = anyOf(agent === undefined ? [] : [agent, `${agent}/*`, `${agent} *`]);
    this.isVerb = anyOf(config.verbs);
    this.isResource = anyOf(config.resources);
    this.isNamespace = anyOf(config.namespaces);
  }

  matchesSender({ payer, caller, userAgent }: Sender): boolean {
    return (
      (this.isTenant(payer.tenant) || this.isTenant(payer.brakedWith ?? payer.limitedBy)) &&
      (this.isUser(payer.user) || this.isUser(caller)) &&
      this.isAgent(userAgent)
    );
  }

  /** A resource is written as `top` shows it, with or without its group: `deployments.apps/scale`. */
  matchesRequest({
    verb,
    apiGroup,
    resource,
    subresource,
    namespace,
  }: Pick<RequestInfo, 'verb' | 'apiGroup' | 'resource' | 'subresource' | 'namespace'>): boolean {
    if (!this.isVerb(verb) || !this.isNamespace(namespace)) return false;
    if (this.config.resources.length === 0) return true;
    return [resource, `${resource}.${apiGroup}`].some(
      (name) =>
        this.isResource(name) || (subresource !== '' && this.isResource(`${name}/${subresource}`)),
    );
  }

  private isTenant({ name, parent }: Tenant): boolean {
    const { tenant } = this.config;
    return tenant === undefined || tenant === name || tenant === parent?.name;
  }
}

/** A controller that loses its lease restarts and lists everything, and a node that does is evicted. */
export function isLeaseRenewal({
  verb,
  apiGroup,
  resource,
}: Pick<RequestInfo, 'verb' | 'apiGroup' | 'resource'>): boolean {
  return (
    resource === 'leases' &&
    apiGroup === 'coordination.k8s.io' &&
    (verb === 'get' || verb === 'update' || verb === 'patch')
  );
}

export class BrakeRejection extends Rejection {
  constructor(
    readonly brakeId: string,
    message: string,
  ) {
    super(429, 'brake', message, jitteredRetrySeconds());
  }
}
