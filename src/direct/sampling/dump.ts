// Reads APF's debug dump of the requests in an API server. The dump quotes nothing, so a path with line
// breaks can add rows that look real. Its plain form has no paths, and so alone says who is there. The
// detailed form only adds to those rows.
import { kindOf } from '../../telemetry/activity/activity-window.ts';

export const DUMP_PATH = '/debug/api_priority_and_fairness/dump_requests';

const PLAIN_COLUMNS = [
  ...[
    'PriorityLevelName',
    'FlowSchemaName',
    'QueueIndex',
    'RequestIndexInQueue',
    'FlowDistingsher',
  ],
  ...['ArriveTime', 'InitialSeats', 'FinalSeats', 'AdditionalLatency', 'StartTime'],
];
const DETAIL_COLUMNS = [
  ...['UserName', 'Verb', 'APIPath', 'Namespace', 'Name', 'APIVersion', 'Resource', 'SubResource'],
];
const DISTINGUISHER_AT = 4;
const TIME = /\d{4}-\d\d-\d\dT[\d:.]+Z/;
/** APF never gives a request more. */
const MAX_SEATS = 100;
/** Longer than any service account's. */
const MAX_USER_LENGTH = 350;
const MAX_KIND_LENGTH = 200;
const MAX_LEARNT_SCHEMAS = 1000;
/** APF's own FlowSchemas whose flows are users. Others are learnt. */
const BY_USER_SCHEMAS = [
  'service-accounts',
  'global-default',
  'catch-all',
  'system-nodes',
  'system-node-high',
];

/** One request that executes or waits in the server. */
export interface DumpRow {
  readonly user: string;
  readonly level: string;
  /** 0 while it waits. */
  readonly seats: number;
  readonly isList: boolean;
  /** As `top` writes it, such as `list pods`. These two may be empty, and are only for show: a path can forge them. */
  readonly kind: string;
  readonly namespace: string;
}

interface Line {
  readonly level: string;
  readonly schema: string;
  readonly distinguisher: string;
  readonly arriveTime: string;
  readonly seats: number;
}

type Details = Pick<DumpRow, 'user' | 'kind' | 'namespace'>;

const trimmed = (columns: readonly string[]): string[] => columns.map((column) => column.trim());
const flowOf = ({ schema, distinguisher }: Line): string => `${schema} ${distinguisher}`;
const idOf = (line: Line): string => `${line.arriveTime} ${flowOf(line)}`;

export class DumpReader {
  private readonly byUserSchemas: Set<string>;

  constructor(ownSchema: string) {
    this.byUserSchemas = new Set([...BY_USER_SCHEMAS, ownSchema]);
  }

  /** Undefined if the dump has another form. A request whose user cannot be told is left out. */
  read(plain: string, detailed: string): DumpRow[] | undefined {
    const lines = linesUnder(PLAIN_COLUMNS, plain);
    if (lines === undefined) return undefined;
    const detailLines = linesUnder([...PLAIN_COLUMNS, ...DETAIL_COLUMNS], detailed) ?? [];
    const detailsByKey = new Map<string, Details>();
    for (const columns of detailLines) {
      const line = lineOf(columns.slice(0, PLAIN_COLUMNS.length));
      if (line === undefined || columns.length !== PLAIN_COLUMNS.length + DETAIL_COLUMNS.length)
        continue;
      const details = detailsOf(trimmed(columns.slice(PLAIN_COLUMNS.length)));
      // Nobody can foresee a time to the nanosecond, so a line that matches by it is real.
      detailsByKey.set(idOf(line), details).set(flowOf(line), details);
    }
    return trueLines(lines, detailLines).flatMap((line) => {
      const exact = detailsByKey.get(idOf(line));
      if (exact) this.learn(line, exact);
      const user = exact?.user ?? (this.byUserSchemas.has(line.schema) ? line.distinguisher : '');
      if (user === '' || user.length > MAX_USER_LENGTH) return [];
      // A quick request is gone by the second dump, but its user's next one is probably alike.
      const { kind = '', namespace = '' } = exact ?? detailsByKey.get(flowOf(line)) ?? {};
      return [
        {
          user,
          level: line.level,
          seats: line.seats,
          isList: exact?.kind.startsWith('list ') === true,
          kind,
          namespace,
        },
      ];
    });
  }

  private learn({ schema, distinguisher }: Line, { user, namespace }: Details): void {
    if (user !== distinguisher) this.byUserSchemas.delete(schema);
    else if (namespace !== user && this.byUserSchemas.size < MAX_LEARNT_SCHEMAS)
      this.byUserSchemas.add(schema);
  }
}

function linesUnder(heading: readonly string[], text: string): string[][] | undefined {
  const [first = '', ...rest] = text.split('\n');
  return trimmed(first.split(',')).join() === heading.join()
    ? rest.map((line) => line.split(','))
    : undefined;
}

/**
 * A user name with line breaks can forge plain lines too. But those stand unchanged in the detailed
 * dump, where a real line is longer, and the line after them is the forger's own under another name.
 */
function trueLines(lines: readonly string[][], detailLines: readonly string[][]): Line[] {
  const forged = new Set(detailLines.map((columns) => trimmed(columns).join()));
  const parsed = lines.map((columns) =>
    forged.has(trimmed(columns).join()) ? undefined : lineOf(columns),
  );
  return parsed.filter(
    (line, at): line is Line => line !== undefined && (at === 0 || parsed[at - 1] !== undefined),
  );
}

/** Read from both ends, as a name may hold commas. */
function lineOf(columns: readonly string[]): Line | undefined {
  const tailAt = columns.length - (PLAIN_COLUMNS.length - DISTINGUISHER_AT - 1);
  const [level = '', schema = '', , indexInQueue = ''] = trimmed(columns);
  const [arriveTime = '', initialSeats = ''] = trimmed(columns.slice(tailAt));
  const distinguisher = columns.slice(DISTINGUISHER_AT, tailAt).join(',').trim();
  const isWellFormed =
    tailAt > DISTINGUISHER_AT &&
    /^-?\d+$/.test(indexInQueue) &&
    /^\d+$/.test(initialSeats) &&
    TIME.test(arriveTime);
  if (!isWellFormed || TIME.test(distinguisher)) return undefined;
  const seats = indexInQueue === '-1' ? Math.min(MAX_SEATS, Number(initialSeats)) : 0;
  return { level, schema, distinguisher, arriveTime, seats };
}

function detailsOf(columns: readonly string[]): Details {
  const [
    user = '',
    verb = '',
    path = '',
    namespace = '',
    ,
    groupVersion = '',
    resource = '',
    subresource = '',
  ] = columns;
  const apiGroup = groupVersion.slice(0, Math.max(0, groupVersion.indexOf('/')));
  const kind = kindOf({
    isResourceRequest: resource !== '',
    verb,
    path,
    apiGroup,
    resource,
    subresource,
  });
  return { user, kind: kind.slice(0, MAX_KIND_LENGTH), namespace };
}
