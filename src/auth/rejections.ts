import { badRequest, jitteredRetrySeconds, Rejection } from '../kube/status.ts';
import { CERTIFICATE_ADVICE } from '../util/x509.ts';

const AWKWARD = 'is empty, starts or ends with a space, or holds a control character';

export function unauthorized(explanation: string): Rejection {
  return new Rejection(401, 'unauthorized', `Unauthorized: ${explanation}`);
}

export const BAD_TOKEN = unauthorized(
  'the API server does not accept this token; log in again or get a new one',
);

export const BREAK_GLASS_ELSEWHERE = unauthorized(
  "the operator token opens only Evenkeel's top, explain and brakes routes; use your own credential",
);

export const UNKNOWN_AUTHORITY = unauthorized(
  "the client certificate is not signed by a CA that Evenkeel trusts; get a new one, or ask Evenkeel's operator to add its CA to --client-ca-file",
);

export const AWKWARD_SUBJECT = unauthorized(
  `the client certificate names no user, or a name in it ${AWKWARD}; get a new one`,
);

export const AWKWARD_IMPERSONATION = badRequest(`a name to impersonate ${AWKWARD}; correct it`);

export function certificateExpired(epochMs: number): Rejection {
  const time = new Date(epochMs).toISOString();
  return unauthorized(`the client certificate or its CA expired at ${time}; get a new one`);
}

export function badCertificate(openSslCode: string): Rejection {
  const advice = CERTIFICATE_ADVICE[openSslCode] ?? 'connect again, or get a new one';
  return unauthorized(
    `the client certificate was not valid when this connection was made (${openSslCode}); ${advice}`,
  );
}

export function unfitCertificate(fault: string): Rejection {
  return unauthorized(`the client certificate, or one of its CAs, ${fault}; get a new one`);
}

export function tooManyReviews(): Rejection {
  const message = 'too many credentials from your address are waiting to be checked; try again';
  return new Rejection(429, 'too-many-reviews', message, jitteredRetrySeconds());
}
