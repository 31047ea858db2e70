import { z } from 'zod';

const MAX_TEXT_LENGTH = 300;
const text = z.string().transform((whole) => whole.slice(0, MAX_TEXT_LENGTH));

/** What a replica says of itself in its Lease, so that `doctor` needs no way to the pods. */
export const replicaStatusSchema = z.object({
  version: text,
  policy: z.object({ isGood: z.boolean(), mode: text, directTraffic: text }),
  certificate: z.object({ expiresAt: text, problem: text.optional() }),
  /** One of the objects that it cannot keep current, and why. */
  writeProblem: text.optional(),
  /** The same for a routed namespace's copy of the CA. */
  copyProblem: text.optional(),
  directProblem: text.optional(),
  /** Only the replica that writes tells this, as every byte goes to all the others. */
  direct: z.object({ count: z.number(), busiest: z.array(text) }).optional(),
});

export type ReplicaStatus = z.output<typeof replicaStatusSchema>;
