import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { sendJson } from '../../http/exchange.ts';
import { LIMITS } from '../../http/limits.ts';
import { checkBodyLength, readBody } from '../../http/read-body.ts';
import { badRequest, unavailable } from '../../kube/status.ts';
import type { ErrorResponder } from '../../proxy/error-responder.ts';
import type { RequestContext } from '../../proxy/request-context.ts';
import { parseJson } from '../../util/json.ts';
import { MemoryBudget } from '../../util/memory-budget.ts';
import { TokenBucket } from '../../util/token-bucket.ts';
import { patchOf, podSchema } from './pod-patch.ts';
import type { Route } from './route.ts';

export const WEBHOOK_PATH = '/evenkeel/v1/route-pod?';

const MAX_BODY_BYTES = 1024 * 1024;
/** Parsing takes the CPU of all tenants. This is some 400 ordinary pods a second, from one address. */
const BODY_SLICE_BYTES = 16 * 1024;
const SLICES = { qps: 400, burst: 800 };
const MAX_ADDRESSES = 1000;
const BUDGET_BYTES = 32 * 1024 * 1024;
const SEND_MS = 3000;

const reviewSchema = z.object({
  request: z.object({ uid: z.string().max(128), object: podSchema }),
});

/** The mutating webhook for pods. It changes nothing itself and tells no secret, so anyone may call it. */
export class PodWebhook {
  private readonly budget = new MemoryBudget(BUDGET_BYTES);
  private readonly buckets = new LRUCache<string, TokenBucket>({ max: MAX_ADDRESSES });

  constructor(
    private readonly route: () => Route | undefined,
    private readonly responder: ErrorResponder,
  ) {}

  async handle(request: RequestContext): Promise<void> {
    try {
      request.checkHead(LIMITS);
      await this.responder.paced.pace(request);
      sendJson(request.exchange, 200, JSON.stringify(this.review(await this.read(request))), []);
    } catch (error) {
      this.responder.respond(request, error);
    }
  }

  private async read({ exchange, client, headMemoryBytes }: RequestContext): Promise<Buffer> {
    checkBodyLength(exchange.bodyLength, MAX_BODY_BYTES);
    const bytes = headMemoryBytes + (exchange.bodyLength ?? MAX_BODY_BYTES);
    const holders = [client.address];
    if (!this.budget.hasRoom(holders, bytes) || !this.mayParse(client.address, bytes))
      throw unavailable('Evenkeel is reading many pods.');
    this.budget.take(holders, bytes);
    try {
      return await readBody(exchange, MAX_BODY_BYTES, SEND_MS);
    } finally {
      this.budget.giveBack(holders, bytes);
    }
  }

  private mayParse(address: string, bytes: number): boolean {
    const nowMs = performance.now();
    const bucket = this.buckets.get(address) ?? new TokenBucket(SLICES, nowMs);
    this.buckets.set(address, bucket);
    for (let left = bytes; left > 0; left -= BODY_SLICE_BYTES) {
      if (bucket.waitMs(nowMs) > 0) return false;
      bucket.take(nowMs);
    }
    return true;
  }

  private review(body: Buffer): object {
    const asked = reviewSchema.safeParse(parseJson(body.toString())).data?.request;
    if (!asked)
      throw badRequest('The body is no AdmissionReview of a pod with up to 100 containers.');
    const route = this.route();
    const patch = Buffer.from(JSON.stringify(route ? patchOf(asked.object, route) : []));
    return {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      response: {
        uid: asked.uid,
        allowed: true,
        patchType: 'JSONPatch',
        patch: patch.toString('base64'),
      },
    };
  }
}
