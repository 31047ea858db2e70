import { seededRandom } from '../../bench/simulator/seeded-random.ts';
import { VirtualClock } from '../../bench/simulator/virtual-clock.ts';
import { Admission } from '../../src/admission/admission.ts';
import { parseRequest } from '../../src/kube/request/parse-request.ts';
import { fixed, payer, snapshot, tenant } from './model.ts';

export const GET = '/api/v1/namespaces/a/pods/p';
export const LIST = '/api/v1/namespaces/a/pods';
export const WATCH = `${LIST}?watch=1&resourceVersion=5`;
export const REPLAY = `${LIST}?watch=1`;
export const LOG = `${GET}/log`;

/** Admission with no server behind it: the test plays the responses. */
export function bench(seats, probe) {
  const clock = new VirtualClock();
  probe ??= (done) => clock.after(1, () => done('served'));
  const probes = { probe, ping: (done) => done() };
  const admission = new Admission({ seats: fixed(seats), probes, clock, random: seededRandom(1) });
  const ask = (
    payingTenant,
    target,
    {
      flow = 'user',
      method = 'GET',
      bodyBytes = 0,
      mayUseHeadroom = false,
      limitedBy = payingTenant,
      userAgent,
    } = {},
  ) => {
    const asked = { verdicts: [], rejection: undefined };
    asked.permit = admission.admit(
      {
        payer: payer(payingTenant, flow, { mayUseHeadroom, limitedBy }),
        request: parseRequest(method, target),
        bodyBytes,
        userAgent,
      },
      {
        seated: () => asked.verdicts.push('seated'),
        refused(rejection) {
          asked.verdicts.push(rejection.reason);
          asked.rejection = rejection;
        },
      },
    );
    return asked;
  };
  const answer = ({ permit }, bytes, status = 200, isCompressed = false) => {
    permit.responseStarted(status, isCompressed);
    permit.carried(bytes);
    permit.release('completed');
  };
  const seatsOf = (name) => snapshot({ admission }, name).seats;
  const askMany = (count, ...question) => Array.from({ length: count }, () => ask(...question));
  return { clock, admission, ask, askMany, answer, seatsOf };
}
export const withLimits = (name, limits, rest) =>
  tenant(name, 10, { limits: { queued: 100, watches: 100, streams: 100, ...limits }, ...rest });

/** `waiting` for those that have none yet. */
export const verdictsOf = (all) => all.map(({ verdicts }) => verdicts[0] ?? 'waiting');
