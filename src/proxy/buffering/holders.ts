import type { Payer } from '../../policy/tenant.ts';

/** More sub-tenants or flows buy a tenant no more memory: they divide its part. */
export function holdersOf({ limitedBy, flow }: Payer): string[] {
  const { name, parent, limitsPerFlow } = limitedBy;
  if (parent) return [parent.name, name];
  return limitsPerFlow ? [name, `${name} ${flow}`] : [name];
}
