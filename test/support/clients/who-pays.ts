import { waitUntil } from '../../../bench/sandbox/wait-until.ts';

/** The status and the tenant, such as "200 team-a". */
export async function answer(proxy, user, path, headers = {}) {
  const client = proxy.client(user);
  try {
    const response = await client.send(path, { headers });
    return `${response.status} ${response.header('x-evenkeel-tenant')}`;
  } finally {
    client.close();
  }
}
export const tenantOf = async (...request) => (await answer(...request)).split(' ')[1];
export const untilTenant = (tenant, ...request) =>
  waitUntil(`the tenant to be ${tenant}`, async () => (await tenantOf(...request)) === tenant);
