import type { Assignment, Binding, Explanation } from '../../tenancy/explain/explain.ts';
import { printable } from '../../util/printable.ts';

type Field = readonly [title: string, lines: readonly string[]];

const TITLE_WIDTH = 14;

/** In the manner of `kubectl describe`. */
export function explanationText(explanation: Explanation): string {
  const { user, groups, namespace, onceAllowed, notes } = explanation;
  const bound = ({ tenant, by }: Binding): string => `${tenant} (${by})`;
  const caller: Field[] = [
    ['User', [user]],
    ['Groups', [groups.join(', ')]],
    ['Member of', explanation.memberOf.map(bound)],
    ['Namespace', namespace ? [namespace] : []],
  ];
  if (namespace) caller.push(['Held by', explanation.namespaceHeldBy.map(bound)]);

  const paragraphs = [fieldsText(caller), fieldsText(fieldsOf(explanation))];
  if (onceAllowed) {
    const when =
      'For five minutes after the API server allows it the same verb and resource there:';
    paragraphs.push(`${when}\n${fieldsText(fieldsOf(onceAllowed))}`);
  }
  if (notes.length > 0) paragraphs.push(fieldsText([['Note', notes]]));
  return paragraphs.join('\n');
}

function fieldsOf(assignment: Assignment): Field[] {
  const { tenant, limitedBy, mode, limitsMode } = assignment;
  const limits = pairsText(assignment.limits);
  const whose = limitedBy === tenant ? '' : ` (those of ${limitedBy})`;
  return [
    ['Tenant', [tenant]],
    ['Rule', [`${assignment.rule}: ${assignment.reason}`]],
    ['Flow', [assignment.flow]],
    ['Shares', [assignment.exempt ? 'exempt: never queued' : String(assignment.shares)]],
    ['Mode', [mode === limitsMode ? mode : `${mode}; for its limits, ${limitsMode}`]],
    ['Queuing', [pairsText(assignment.queuing)]],
    ['Limits', limits ? [limits + (assignment.limitsPerFlow ? ' (for each flow)' : whose)] : []],
    ['Rate limits', assignment.rateLimits.map(rateLimitText)],
  ];
}

function rateLimitText(limit: Assignment['rateLimits'][number]): string {
  const { qps, burst, per, of, verbs, apiGroups, resources, userAgents } = limit;
  const filters = Object.entries({ verbs, apiGroups, resources, userAgents })
    .filter(([, items]) => items.length > 0)
    .map(([key, items]) => `${key} ${items.map((item) => item || '""').join(', ')}`);
  const matched = filters.join('; ') || 'all requests';
  return `${qps}/s, burst ${burst}, per ${per}: ${matched} (${of === undefined ? 'over all tenants' : `of ${of}`})`;
}

function pairsText(values: object): string {
  return Object.entries(values)
    .map(([key, value]) => `${key} ${String(value)}`)
    .join(', ');
}

function fieldsText(fields: readonly Field[]): string {
  return fields
    .flatMap(([title, lines]) =>
      (lines.length > 0 ? lines : ['none']).map(
        (line, index) =>
          `${(index === 0 ? `${title}:` : '').padEnd(TITLE_WIDTH)}${printable(line)}\n`,
      ),
    )
    .join('');
}
