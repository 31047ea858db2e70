import { pipeline, Readable } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { createGunzip } from 'node:zlib';
import type { Labels } from '../../kube/label-selector.ts';
import { completePolicy } from '../../policy/complete-policy.ts';
import { TENANT_PLACEHOLDER, type Policy } from '../../policy/policy.ts';
import { Tenancy } from '../../tenancy/tenancy.ts';
import { codeOf, ignore, messageOf, UserError } from '../../util/errors.ts';
import { printable } from '../../util/printable.ts';
import type { UsageReport } from '../tally.ts';
import type { Span } from '../timeline.ts';
import { EventReader, OTHER_STAGE } from './events.ts';
import { RecordSplitter } from './records.ts';
import { Replay } from './replay.ts';

const BY_NAMESPACE = completePolicy({
  version: 1,
  discover: [{ from: 'namespacePattern', value: TENANT_PLACEHOLDER }],
});
const OUT_OF_TIME = 'outside --since and --until';
const HEAD_LENGTH = 4096;

/** What a file with no event seems to be, by its start. */
const LOOKALIKES: readonly (readonly [RegExp, string])[] = [
  [/^\s*$/, 'it is empty'],
  [/^PK/, 'it seems to be a zip archive or a spreadsheet; unpack it'],
  [/^.{257}ustar/s, 'it seems to be a tar archive; unpack it'],
  [/^.{0,2}(?:[^\0]\0){8}/s, 'it seems to be UTF-16; save it as UTF-8'],
  [/[\0\ufffd]/, 'it is not text; of compressed files only gzip can be read'],
  [/"kind"\s*:\s*"Policy"|^kind: Policy/m, 'it seems to be an audit policy, and not the log'],
  [
    /"involvedObject"|"regarding"/,
    'it seems to hold the Events of "kubectl get events", which are no audit events',
  ],
  [/"costSeatMs"/, 'it seems to be Evenkeel\'s access log; run "evenkeel usage" with no file'],
  [/^\S+ AUDIT: id=/m, 'it is in the legacy format; set --audit-log-format=json on the API server'],
  [/\b[IWE]\d{4} \d\d:\d\d:\d\d/, "it seems to be a component's own log, and not the audit log"],
  [/^[^{[\n]*[,;\t][^{\n]*\n/, 'it seems to be CSV; export it as JSON'],
  [/^\s*[{[]/, 'it is JSON of another kind'],
];

export interface AuditInput {
  readonly name: string;
  open(): AsyncIterable<Buffer>;
}

export interface AuditOptions {
  readonly policy: Policy | undefined;
  /** From the cluster, if it was asked. */
  readonly labelsByNamespace: ReadonlyMap<string, Labels> | undefined;
  readonly span: Span;
}

export async function usageInAuditLogs(
  inputs: readonly AuditInput[],
  options: AuditOptions,
): Promise<UsageReport> {
  const clock = { epochMs: 0 };
  const tenancy = new Tenancy(() => clock.epochMs);
  tenancy.setPolicy(options.policy ?? BY_NAMESPACE);
  for (const [name, labels] of options.labelsByNamespace ?? []) tenancy.setNamespace(name, labels);
  const replay = new Replay(tenancy, clock);
  const skipped = new Map<string, { reason: string; count: number; firstAt: string }>();
  const [sinceMs, untilMs] = options.span;

  let [place, events] = [(): string => '', 0];
  const unusable = (reason: string): void => {
    if (reason === OTHER_STAGE || reason === OUT_OF_TIME) events++;
    const entry = skipped.get(reason) ?? { reason, count: 0, firstAt: place() };
    entry.count++;
    skipped.set(reason, entry);
  };
  // One for all inputs, as a watch may start in one and end in the next.
  const reader = new EventReader({
    unusable,
    request(request) {
      if (request.atMs < sinceMs || request.atMs >= untilMs) {
        unusable(OUT_OF_TIME);
      } else {
        events++;
        replay.add(request);
      }
    },
  });

  for (const input of inputs) {
    const splitter = new RecordSplitter({ unusable, record: (value) => reader.record(value) });
    [place, events] = [(): string => `${input.name}:${splitter.line}`, 0];
    const head = await feed(input, splitter, unusable);
    if (events > 0) continue;
    const seeming =
      LOOKALIKES.find(([pattern]) => pattern.test(head))?.[1] ?? 'it seems to be plain text';
    throw new UserError(`${printable(input.name)} holds no audit event: ${seeming}`);
  }
  if (replay.requests === 0) {
    const why = skipped.has(OUT_OF_TIME)
      ? 'between --since and --until'
      : 'at the stage ResponseComplete; check omitStages in the audit policy';
    throw new UserError(`the log has no request ${why}`);
  }
  replay.end();
  replay.tally.notes.push(...notesOn(replay, options));
  return { ...replay.tally.report('audit-log', replay.tally.span), skipped: [...skipped.values()] };
}

/** Gives the start of the text. */
async function feed(
  input: AuditInput,
  splitter: RecordSplitter,
  unusable: (reason: string) => void,
): Promise<string> {
  // TextDecoder makes strings of two bytes a character, which take longer to parse.
  const decoder = new StringDecoder();
  let head = '';
  try {
    for await (const chunk of await inflated(input.open())) {
      const text = decoder.write(chunk);
      head += text.slice(0, HEAD_LENGTH - head.length);
      splitter.push(text);
    }
  } catch (error) {
    if (codeOf(error).startsWith('Z_'))
      unusable('the rest of a gzip file that is damaged or cut short');
    else if (codeOf(error) === '') throw error;
    else
      throw new UserError(`cannot read ${printable(input.name)}: ${printable(messageOf(error))}`);
  }
  splitter.end();
  return head;
}

/** Goes by the first byte, as standard input has no name, and no text starts with that of gzip. */
async function inflated(source: AsyncIterable<Buffer>): Promise<AsyncIterable<Buffer>> {
  const chunks = source[Symbol.asyncIterator]();
  const first = await chunks.next();
  async function* all(): AsyncGenerator<Buffer> {
    for (let next = first; !next.done; next = await chunks.next()) yield next.value;
  }
  if (first.done || first.value[0] !== 0x1f) return all();
  return pipeline(
    Readable.from(all(), { objectMode: false }),
    createGunzip({ chunkSize: 64 * 1024 }),
    ignore,
  );
}

function notesOn(
  { requests, untimed, reads }: Replay,
  { policy, labelsByNamespace }: AuditOptions,
): string[] {
  const readsLabels =
    policy?.discover.some(({ from }) => from === 'namespaceLabel') === true ||
    policy?.tenants.some((tenant) =>
      [tenant, ...tenant.subTenants].some(({ namespaceSelector }) => namespaceSelector),
    );
  return [
    untimed > requests / 2
      ? 'Costs are estimates: this log has no durations, so each kind of request counts at a typical cost.'
      : 'Costs are estimates, from how long each kind of request took while the server was calm.',
    !policy && 'With no --policy, each namespace counts as a tenant.',
    readsLabels &&
      !labelsByNamespace &&
      "The policy goes by namespaces' labels, which no log has. Pass --cluster to read them.",
    reads === 0 &&
      'The log has no reads, which are most of the work. On AKS use kube-audit, and on GKE turn on Data Access logs.',
  ].filter((note) => typeof note === 'string');
}
