import assert from 'node:assert/strict';
import { validateHeaderName, validateHeaderValue } from 'node:http';
import { it } from 'node:test';
import fc from 'fast-check';
import { headersAsProxy } from '../../src/auth/impersonation/headers-as-proxy.ts';
import {
  identityLines,
  impersonationTargets,
  parseImpersonation,
  withImpliedGroups,
} from '../../src/auth/impersonation/headers.ts';
import { headerLines } from '../../src/http/headers.ts';

const RUNS = { seed: 5, numRuns: 2000 };
const userOf = (username, groups = []) => ({ username, uid: '', groups, extra: {} });
const name = fc.oneof(
  { weight: 6, arbitrary: fc.stringMatching(/^[!-~]{1,8}$/) },
  fc.string({ unit: 'binary', maxLength: 4 }),
  fc.constantFrom('', ' a', 'a\t', 'a\r\nb', '\ud800', '__proto__', '%zz', 'É %2F'),
);
const users = fc.record({
  username: name,
  uid: name,
  groups: fc.array(name, { maxLength: 3 }),
  extra: fc.dictionary(
    name.filter((key) => key.isWellFormed()),
    fc.array(name, { minLength: 1, maxLength: 2 }),
    { maxKeys: 2 },
  ),
});
const anyHeaders = fc
  .array(
    fc.tuple(
      fc.oneof(
        fc.constantFrom('Impersonate-User', 'IMPERSONATE-GROUP', 'impersonate-uid', 'Accept'),
        fc.constantFrom('Authorization', 'Impersonate-Extra-__proto__', 'Impersonate-'),
        fc.stringMatching(/^Impersonate-Extra-[%a-fA-F2]{0,6}$/),
      ),
      fc.stringMatching(/^[a-c \xc3\xa9]{0,3}$/),
    ),
    { maxLength: 5 },
  )
  .map((lines) => lines.flat());

it('sends a user exactly, in valid headers, or not at all', () => {
  let sentCount = 0;
  fc.assert(
    fc.property(users, (user) => {
      const lines = identityLines(user, 'Impersonate-');
      if (!lines) return;
      sentCount++;
      for (const [header, value] of headerLines(lines)) {
        validateHeaderName(header);
        validateHeaderValue(header, value);
      }
      const received = lines.map((part) => part.replace(/^[ \t]+|[ \t]+$/g, ''));
      assert.deepEqual(structuredClone(parseImpersonation(received)), structuredClone(user));
    }),
    RUNS,
  );
  assert.ok(sentCount > RUNS.numRuns / 4);
});

it("lets no caller's header change whom the proxy impersonates", () => {
  const alice = userOf('alice', ['devs']);
  const holder = { name: 'alice', isImpersonating: false };
  const rewrite = headersAsProxy(
    { authorization: undefined },
    identityLines(alice, 'Impersonate-'),
    holder,
  );
  fc.assert(
    fc.property(anyHeaders, (headers) => {
      const sent = rewrite(headers);
      assert.deepEqual(parseImpersonation(sent), alice);
      assert.ok(!sent.includes('Authorization'));
    }),
    RUNS,
  );
});

it('checks each value that it would send', () => {
  fc.assert(
    fc.property(anyHeaders, (headers) => {
      const asked = parseImpersonation(['Impersonate-User', 'bob', ...headers]);
      const lines = 'code' in asked ? undefined : identityLines(asked, 'Impersonate-');
      if (!lines) return;
      const sent = [...headerLines(lines)].map(([, value]) => `${Buffer.from(value, 'latin1')}`);
      const checked = impersonationTargets(asked).map((target) => target.name);
      assert.deepEqual(checked.sort(), sent.sort());
    }),
    RUNS,
  );
});

it('adds the groups that the API server adds', () => {
  const groupsOf = (...args) => withImpliedGroups(userOf(...args)).groups;
  assert.deepEqual(groupsOf('system:serviceaccount:ci:a.b'), [
    'system:serviceaccounts',
    'system:serviceaccounts:ci',
    'system:authenticated',
  ]);
  assert.deepEqual(groupsOf('system:serviceaccount:ci:a', ['x']), ['x', 'system:authenticated']);
  assert.deepEqual(groupsOf('system:serviceaccount:ci:a..b'), ['system:authenticated']);
  assert.deepEqual(groupsOf('system:anonymous'), ['system:unauthenticated']);
  assert.deepEqual(groupsOf('bob', ['system:unauthenticated']), ['system:unauthenticated']);
});
