import assert from 'node:assert/strict';
import { it } from 'node:test';
import fc from 'fast-check';
import {
  bearerToken,
  subprotocolToken,
  withoutSubprotocolTokens,
} from '../../src/auth/credential-headers.ts';

const PREFIX = 'base64url.bearer.authorization.k8s.io.';
const RUNS = { seed: 4, numRuns: 2000 };
const handshake = (...offers) => [
  ...['Upgrade', 'WebSocket', 'Connection', 'keep-alive, Upgrade'],
  ...offers.flatMap((offer) => ['Sec-WebSocket-Protocol', offer]),
];
const mixOf = (...pieces) => fc.string({ unit: fc.constantFrom(...pieces), maxLength: 8 });

it('finds a bearer token exactly where the grammar has one', () => {
  const values = mixOf('Bearer', 'bEARER', ' ', '\t', 'a', '.', '\xc2\xa0', '\xef\xbb\xbf');
  fc.assert(
    fc.property(values, values, (left, right) => {
      const value = `${left} ${right}`;
      const text = Buffer.from(value, 'latin1').toString();
      const trimmed = text.replace(/^[ \t\xa0]+|[ \t\xa0]+$/g, '');
      assert.equal(bearerToken(value), /^bearer ([^ ]+)/i.exec(trimmed)?.[1]);
    }),
    RUNS,
  );
});

it('reads back any token that is offered as a subprotocol', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary', minLength: 1 }), (token) => {
      const offer = PREFIX + Buffer.from(token).toString('base64url');
      assert.deepEqual(subprotocolToken(handshake(`v5 ,\t${offer}`)), { token });
      assert.deepEqual(subprotocolToken(handshake(offer, 'v5')), { token });
      assert.equal(subprotocolToken(handshake(offer, 'v5').slice(2)), undefined);
    }),
    RUNS,
  );
});

it('calls padding, other alphabets, a stray character and non-text malformed', () => {
  for (const encoded of ['YQ==', 'a+b/', 'YWJjZ', '_w']) {
    assert.equal(subprotocolToken(handshake('v5', PREFIX + encoded)), 'malformed', encoded);
  }
});

it('leaves no token in a line that it has cleaned', () => {
  fc.assert(
    fc.property(mixOf(PREFIX, `${PREFIX}YQ`, ',', ' ', '\xc2\x85', 'v5', '\xff'), (line) => {
      assert.equal(subprotocolToken(handshake('v5', withoutSubprotocolTokens(line))), undefined);
    }),
    RUNS,
  );
  assert.equal(withoutSubprotocolTokens(`${PREFIX}YQ, v5, v4`), 'v5, v4');
});
