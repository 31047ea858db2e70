import type { Brake } from './brake.ts';

export function effectOf({ qps, endsOpen }: Brake): string {
  if (qps > 0) return `${qps}/s`;
  return endsOpen ? 'block+end' : 'block';
}

export function scopeOf({ tenant, user, userAgent, verbs, resources, namespaces }: Brake): string {
  const parts = {
    tenant,
    user,
    'user-agent': userAgent,
    verb: verbs.join(','),
    resource: resources.join(','),
    namespace: namespaces.join(','),
  };
  return Object.entries(parts)
    .flatMap(([name, value]) => (value ? [`${name}=${value}`] : []))
    .join(' ');
}
