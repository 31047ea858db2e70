import { z } from 'zod';
import type { Remark } from '../policy/fault.ts';
import { DEFAULT_TENANT, SYSTEM_TENANT, type Policy } from '../policy/policy.ts';
import { searchForDeadRules } from '../tenancy/explain/dead-rules.ts';
import type { Tenancy } from '../tenancy/tenancy.ts';
import { inSlices } from '../util/in-slices.ts';
import type { Happening } from './journal.ts';

const WARNINGS_TOLD = 5;

/** Those that the policy lists or discovers. */
export function tenantNamesIn(tenancy: Tenancy): string[] {
  return Array.from(tenancy.tenants(), ({ name }) => name).filter(
    (name) => name.split(':')[0] !== SYSTEM_TENANT && name !== DEFAULT_TENANT,
  );
}

/** What to tell of the policy that has just come into force. `earlier` is missing for the first. */
export async function newsOf(
  tenancy: Tenancy,
  policy: Policy,
  earlier: { readonly policy: Policy; readonly names: readonly string[] } | undefined,
): Promise<Happening[]> {
  const news: Happening[] = [];
  if (earlier) {
    const { names } = earlier;
    const gone = names.filter((name) => !tenancy.tenantNamed(name));
    const now = tenantNamesIn(tenancy).length;
    const modes = [...new Set([earlier.policy.unlisted.mode, policy.unlisted.mode])].join(' -> ');
    const message = `The policy was changed: ${now} tenants, ${now - names.length + gone.length} new and ${gone.length} removed; mode ${modes}.`;
    news.push({ type: 'Normal', reason: 'PolicyChanged', message });
    if (gone.length > 1 && gone.length > names.length / 2) {
      const removal = `The new policy removes ${gone.length} of ${names.length} tenants, such as ${gone.slice(0, 3).join(', ')}. Their callers may now count as default.`;
      news.push({ type: 'Warning', reason: 'TenantsRemoved', message: removal });
    }
  }
  const remarks: Remark[] = [];
  function* collect(): Generator<void> {
    for (const remark of searchForDeadRules(policy)) {
      if (remark && remarks.push(remark) > WARNINGS_TOLD) return;
      yield;
    }
  }
  await inSlices(collect());
  if (remarks.length === 0) return news;
  const told = remarks
    .slice(0, WARNINGS_TOLD)
    .map(({ path, message }) => `${z.core.toDotPath([...path])} ${message}`);
  const message = `The policy is in force, with warnings that "evenkeel check" lists. ${told.join(' | ')}`;
  return [...news, { type: 'Warning', reason: 'PolicyWarning', message }];
}
