import { X509Certificate } from 'node:crypto';

import type { DirectTraffic } from '../direct/direct-traffic.ts';
import type { Install } from '../install/install.ts';
import { replicaStatusSchema, type ReplicaStatus } from '../install/status.ts';
import { SYSTEM_TENANT } from '../policy/policy.ts';
import type { ServingTls } from '../server/tls/serving-certificate.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';
import { expiryMs, type KeyPair } from '../util/pem.ts';
import type { Sources } from './sources.ts';

const NAMED_DIRECT_USERS = 5;

interface StatusSources {
  readonly version: string;
  readonly sources: Sources;
  readonly tenancy: Tenancy;
  readonly servingTls: ServingTls;
  readonly direct: DirectTraffic;
  readonly install: Install | undefined;
  /** At the front door nothing else renews these, and callers fail with them. */
  readonly clientPairs: readonly (KeyPair | undefined)[];
}

export function statusOf(from: StatusSources): ReplicaStatus {
  const { version, sources, tenancy, servingTls, direct, install } = from;
  const { mode } = tenancy.index.policy.unlisted;
  // The control plane always goes direct.
  const users = direct.isWriter
    ? direct.users().filter(({ tenant }) => tenant !== SYSTEM_TENANT)
    : undefined;
  const clientExpiriesMs = from.clientPairs.flatMap((pair) =>
    pair ? expiryMs(new X509Certificate(pair.cert)) : [],
  );
  // The schema shortens the texts.
  return replicaStatusSchema.parse({
    version,
    policy: { isGood: sources.isPolicyGood, mode, directTraffic: direct.mode },
    certificate: {
      expiresAt: new Date(
        Math.min(servingTls.state.expiresAtMs, ...clientExpiriesMs),
      ).toISOString(),
      problem: servingTls.state.problem,
    },
    writeProblem: install?.writer.problems(false)[0],
    copyProblem: install?.writer.problems(true)[0],
    directProblem: direct.problem,
    direct: users && {
      count: users.length,
      busiest: users.slice(0, NAMED_DIRECT_USERS).map(({ user }) => user),
    },
  });
}
