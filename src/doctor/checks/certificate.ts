import { serviceHostOf } from '../../install/names.ts';
import { covers, expiryMs, hostsIn, parseCertificates } from '../../util/pem.ts';
import { readServingSecret } from '../authority.ts';
import { fault, ok, some, warning, type Finding } from '../finding.ts';
import { toldBy, type Installed } from '../installed.ts';

const DAY_MS = 24 * 3_600_000;
export const WARN_BEFORE_MS = 14 * DAY_MS;

export async function checkCertificate(installed: Installed): Promise<Finding[]> {
  const { name, data } = await readServingSecret(installed);
  const renew = `put a good pair in the Secret ${name}`;
  const findings = [
    ...toldBy(installed, ({ certificate }) => certificate.problem).map((problem) =>
      fault(problem, renew),
    ),
    ...toldBy(installed, ({ writeProblem }) => writeProblem).map((problem) =>
      fault(problem, 'grant the right, or lift the quota or policy, that the message names'),
    ),
    ...toldBy(installed, ({ copyProblem }) => copyProblem).map((problem) =>
      warning(problem, 'delete that copy if it is immutable, or lift the quota that keeps it out'),
    ),
  ];
  if (!data) {
    const advice = "read a replica's log, or create it if you set tls.secretName";
    return [...findings, fault(`the Secret ${name} does not exist`, advice)];
  }
  if (!data['tls.crt']) return [...findings, fault(`the Secret ${name} has no tls.crt`, renew)];

  const [leaf] = parseCertificates(data['tls.crt'], `the Secret ${name}`);
  const served = toldBy(installed, ({ certificate }) => Date.parse(certificate.expiresAt));
  const endMs = Math.min(expiryMs(leaf), ...served);
  const until = `valid until ${new Date(endMs).toISOString().slice(0, 10)} for ${some(hostsIn(leaf))}`;
  if (endMs < Date.now()) findings.push(fault(`expired: ${until}`, renew));
  else if (endMs < Date.now() + WARN_BEFORE_MS) findings.push(warning(until, renew));
  else findings.push(ok(until + (data['ca.key'] ? '; the replicas renew it' : '')));
  const host = serviceHostOf(installed);
  if (covers(leaf, host)) return findings;
  const lacking = installed.flag('--route-pods') === undefined ? warning : fault;
  return [
    ...findings,
    lacking(`it lacks ${host}, which routing pods needs`, 'issue it again with that name'),
  ];
}
