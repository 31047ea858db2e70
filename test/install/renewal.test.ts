import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { it } from 'node:test';
import { renew } from '../../src/install/certificate/renewal.ts';
import { expiryMs, hostsIn, parseCertificates } from '../../src/util/pem.ts';

const DAY_MS = 24 * 3_600_000;
const HOSTS = ['evenkeel.evenkeel.svc', '10.96.0.7', 'fd00::7'];

/** Whether the chain leads to one of these CAs, with every link valid now. */
function isTrusted(chain: string, bundle: string) {
  const isValid = (each) => Date.parse(each.validFrom) <= Date.now() && expiryMs(each) > Date.now();
  const roots = parseCertificates(bundle, '').filter(isValid);
  const links = parseCertificates(chain, '');
  const signs = (issuer, subject) =>
    subject.checkIssued(issuer) && subject.verify(issuer.publicKey);
  const last = links.findIndex((link) => roots.some((root) => signs(root, link)));
  return (
    last >= 0 &&
    links
      .slice(0, last + 1)
      .every((link, i) => isValid(link) && (i === last || signs(links[i + 1], link)))
  );
}

it('keeps each bundle good for over four years after it was handed out, through three CAs', async (t) => {
  t.mock.timers.enable({ apis: ['Date'], now: Date.UTC(2030, 0) });
  let data = await renew({}, HOSTS);
  const bundles = [];
  let renewals = 0;
  for (let day = 0; day < 16 * 365; day += 60) {
    t.mock.timers.tick(60 * DAY_MS);
    assert.ok(isTrusted(data['tls.crt'], data['ca.crt']), `day ${day}`);
    const renewed = await renew(data, HOSTS);
    if (renewed) [data, renewals] = [renewed, renewals + 1];
    bundles.push(data['ca.crt']);
    for (const bundle of new Set(bundles.slice(-28)))
      assert.ok(isTrusted(data['tls.crt'], bundle), `day ${day}`);
  }
  assert.ok(renewals >= 24 && renewals <= 32, `${renewals}`);
  assert.equal(new Set(bundles.map((bundle) => new X509Certificate(bundle).fingerprint)).size, 4);
  assert.ok(parseCertificates(data['ca.crt'], '').length <= 3);
});

it('adds a name under the same CA, drops none, and then leaves the Secret alone', async () => {
  const first = await renew({}, HOSTS);
  const second = await renew(first, ['kube.example.com']);
  assert.equal(second['ca.crt'], first['ca.crt']);
  assert.deepEqual(hostsIn(new X509Certificate(second['tls.crt'])), ['kube.example.com', ...HOSTS]);
  assert.equal(await renew(second, HOSTS), undefined);
});

it('mends a damaged pair, refuses a damaged CA, and starts afresh without its key', async () => {
  const data = await renew({}, HOSTS);
  const mended = await renew({ ...data, 'tls.key': 'x' }, HOSTS);
  assert.ok(isTrusted(mended['tls.crt'], data['ca.crt']));
  await assert.rejects(
    renew({ ...data, 'ca.key': data['tls.key'] }, HOSTS),
    /ca.key is not the key/,
  );
  const fresh = await renew({ ...data, 'ca.key': undefined }, HOSTS);
  assert.ok(isTrusted(fresh['tls.crt'], fresh['ca.crt']));
  assert.ok(
    !isTrusted(fresh['tls.crt'], data['ca.crt']) && !isTrusted(data['tls.crt'], fresh['ca.crt']),
  );
});
