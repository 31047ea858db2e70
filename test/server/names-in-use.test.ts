import assert from 'node:assert/strict';
import { it } from 'node:test';
import { createAuthority, issueCertificate } from '../../src/server/tls/issue-certificate.ts';
import { NamesInUse } from '../../src/server/tls/names-in-use.ts';

const authority = await createAuthority('root');
const pairFor = (hosts, notAfter?) =>
  issueCertificate(authority, { commonName: 'a.test', usage: 'server', hosts, notAfter });

async function serving(hosts, given = [], notAfter?) {
  const names = new NamesInUse(() => given);
  names.serve(await pairFor(hosts, notAfter));
  return Object.assign(names, { fault: async (...args) => names.faultOf(await pairFor(...args)) });
}

it('lets a name go only if no client has used it or is told to', async () => {
  const names = await serving(
    ['a.test', 'b.test', 'c.test', '10.0.0.1'],
    ['c.test', 'never-had.test'],
  );
  names.note({ servername: 'a.test' });
  names.note({ servername: 'made-up.test' });
  assert.equal(await names.fault(['a.test', 'c.test']), undefined);
  assert.match(await names.fault(['b.test', 'c.test']), /lacks the name "a.test"/);
  assert.match(await names.fault(['a.test']), /lacks the name "c.test"/);
  names.note({ servername: false, localAddress: '10.9.9.9' });
  assert.match(await names.fault(['a.test', 'c.test']), /lacks the name "10.0.0.1"/);
});

it('refuses one for altogether other names before any client has called', async () => {
  assert.match(await (await serving(['a.test'])).fault(['z.test']), /lacks the name "a.test"/);
});

it('refuses one that has expired, and takes any in place of one that has', async () => {
  const past = new Date(Date.now() - 1000);
  assert.match(await (await serving(['a.test'])).fault(['a.test'], past), /^expired on/);
  assert.equal(await (await serving(['a.test'], ['a.test'], past)).fault(['z.test']), undefined);
});
