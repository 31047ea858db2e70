import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { Admission } from '../../src/admission/admission.ts';
import { parseRequest } from '../../src/kube/request/parse-request.ts';
import type { RequestInfo } from '../../src/kube/request/request-info.ts';
import { BUILT_IN_POLICY } from '../../src/policy/complete-policy.ts';
import type { Policy } from '../../src/policy/policy.ts';
import { PolicyUpdates } from '../../src/policy/sources/updates.ts';
import { createLog } from '../../src/telemetry/log.ts';
import { Tenancy } from '../../src/tenancy/tenancy.ts';
import { formatNumber } from '../report/format.ts';
import { spreadOf } from '../report/statistics.ts';
import { seededRandom } from '../simulator/seeded-random.ts';
import {
  callsOf,
  MANY_CALLERS,
  NAMESPACES_PER_TENANT,
  namespacesOf,
  policyText,
  type Call,
  type Origin,
} from './clusters.ts';

const FEW_TENANTS = 10;
const MANY_TENANTS = 10_000;
const TIMED_PASSES = 9;
const POLICY_CHANGES = 3;

/** The parts of the proxy that a policy goes through, wired as `evenkeel serve` wires them. */
class Subject {
  private readonly tenancy = new Tenancy();
  private readonly admission = new Admission({ seats: BUILT_IN_POLICY.seats });
  private readonly updates: PolicyUpdates;
  private readonly calls: readonly Call[];
  private editions = 0;

  constructor(
    private readonly origin: Origin,
    private readonly tenants: number,
    callers: number,
  ) {
    const changed = async (policy: Policy): Promise<void> => {
      await this.tenancy.setPolicyInSlices(policy);
      this.admission.configure(policy, this.tenancy);
    };
    this.updates = new PolicyUpdates(
      origin,
      { changed, rejected: () => undefined },
      createLog('error'),
    );
    for (const [name, labels] of namespacesOf(tenants)) this.tenancy.setNamespace(name, labels);
    const random = seededRandom(1);
    const keyed = callsOf(tenants, callers).map((call) => ({ call, key: random() }));
    this.calls = keyed.sort((a, b) => a.key - b.key).map(({ call }) => call);
  }

  /** From the bytes of a new policy until it is in force. */
  async changePolicy(): Promise<{ tookMs: number; stallMs: number }> {
    const bytes = Buffer.from(policyText(this.origin, this.tenants, this.editions++));
    const delays = monitorEventLoopDelay({ resolution: 1 });
    delays.enable();
    await sleep(10);
    const startMs = performance.now();
    const faults = await this.updates.offer(bytes);
    const tookMs = performance.now() - startMs;
    await sleep(10);
    delays.disable();
    if (faults?.length !== 0) throw new Error('the policy was not applied');
    return { tookMs, stallMs: delays.max / 1e6 };
  }

  /** Checks every answer, and leaves admission with a ledger for every tenant. */
  warmUp(): void {
    for (const { user, target, tenant } of this.calls) {
      const request = parseRequest('GET', target) as RequestInfo;
      this.tenancy.noteAnswer(user, undefined, request, 200);
      const payer = this.tenancy.payerFor(user, undefined, request);
      if (payer.tenant.name !== tenant)
        throw new Error(`${user.username} did not pay as ${tenant}`);
      const demand = { payer, request, bodyBytes: 0, userAgent: '' };
      this.admission
        .admit(demand, { seated: () => undefined, refused: () => undefined })
        .release('aborted');
    }
  }

  /** Reads the URL, finds who pays, and notes the server's answer: all that a request asks of tenancy. */
  resolveUs(): number {
    return this.timeUs(({ user, target }) => {
      const request = parseRequest('GET', target) as RequestInfo;
      this.tenancy.payerFor(user, undefined, request);
      this.tenancy.noteAnswer(user, undefined, request, 200);
    });
  }

  payerUs(): number {
    const requests = this.calls.map(({ target }) => parseRequest('GET', target) as RequestInfo);
    return this.timeUs(({ user }, index) =>
      this.tenancy.payerFor(user, undefined, requests[index] as RequestInfo),
    );
  }

  stop(): void {
    this.admission.stop();
  }

  private timeUs(step: (call: Call, index: number) => unknown): number {
    const startMs = performance.now();
    this.calls.forEach(step);
    return (1000 * (performance.now() - startMs)) / this.calls.length;
  }
}

export async function measureTenancy(): Promise<void> {
  const print = (line: string): unknown => process.stdout.write(`${line}\n`);
  const [tenants, callers] = [formatNumber(MANY_TENANTS), formatNumber(MANY_CALLERS)];
  print(
    `Each tenant has ${NAMESPACES_PER_TENANT} namespaces. ${tenants} tenants with ${callers} callers ` +
      `are set against ${FEW_TENANTS} tenants with as many callers, and with ${FEW_TENANTS}.`,
  );
  for (const origin of ['listed', 'discovered'] as const) {
    const many = new Subject(origin, MANY_TENANTS, MANY_CALLERS);
    const subjects = [
      many,
      new Subject(origin, FEW_TENANTS, MANY_CALLERS),
      new Subject(origin, FEW_TENANTS, FEW_TENANTS),
    ];
    for (const subject of subjects) {
      await subject.changePolicy();
      subject.warmUp();
    }
    print(`${origin} tenants`);
    print(`  resolving a request: ${compare(subjects, (subject) => subject.resolveUs())}`);
    print(`  of that, finding the payer: ${compare(subjects, (subject) => subject.payerUs())}`);
    for (let change = 0; change < POLICY_CHANGES; change++) {
      const { tookMs, stallMs } = await many.changePolicy();
      print(
        `  a new policy: in force after ${formatNumber(tookMs)} ms, longest stall ${formatNumber(stallMs)} ms`,
      );
    }
    for (const subject of subjects) subject.stop();
  }
}

/** The first against each of the others. Passes are taken in turn, so that all meet the same noise. */
function compare(subjects: readonly Subject[], costUs: (subject: Subject) => number): string {
  const passes = Array.from({ length: TIMED_PASSES }, () => subjects.map(costUs));
  const [manyUs = NaN, ...others] = subjects.map(
    (_, index) => spreadOf(passes.map((pass) => pass[index] ?? NaN))?.median ?? NaN,
  );
  const against = others.map((us) => `${formatNumber(us)} (ratio ${formatNumber(manyUs / us)})`);
  return `${formatNumber(manyUs)} µs, against ${against.join(' and ')}`;
}
