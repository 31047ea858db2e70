import assert from 'node:assert/strict';
import { it } from 'node:test';
import { proxyUrlFor } from '../../src/kubeconfig/proxy-url.ts';
import { setEnvironment } from '../support/scratch.ts';

it('reads NO_PROXY as client-go does', (t) => {
  setEnvironment(t, { HTTPS_PROXY: 'forward:3128', NO_PROXY: '', no_proxy: '' });
  const cases = [
    ['', 'api.example.com', true],
    ['', 'localhost:6443', false],
    ['', '127.0.0.2', false],
    ['*', 'api.example.com', false],
    ['other, Example.com', 'api.example.com', false],
    ['example.com', 'example.com', false],
    ['example.com', 'badexample.com', true],
    ['.example.com', 'example.com', true],
    ['*.example.com', 'api.example.com', false],
    ['example.com:443', 'example.com', false],
    ['example.com:443', 'example.com:6443', true],
    ['10.96.0.0/12', '10.96.0.1', false],
    ['10.96.0.0/12,10.0.0.0/99,', '10.0.0.1', true],
    ['10.0.0.1', '10.0.0.1:6443', false],
    ['fd00::/8', '[fd00::1]', false],
    ['[fd00::1]:6443', '[fd00::1]:6443', false],
  ];
  for (const [exceptions, host, isTunnelled] of cases) {
    process.env.NO_PROXY = exceptions;
    const found = proxyUrlFor(new URL(`https://${host}`), undefined)?.href;
    assert.equal(
      found,
      isTunnelled ? 'http://forward:3128/' : undefined,
      `${host} under ${exceptions}`,
    );
  }
});

it('prefers proxy-url whatever the environment says, and quotes no bad one', (t) => {
  setEnvironment(t, { HTTPS_PROXY: 'forward:3128', NO_PROXY: '*' });
  const server = new URL('https://localhost');
  assert.equal(proxyUrlFor(server, 'socks5://written:1080').host, 'written:1080');
  assert.throws(
    () => proxyUrlFor(server, 'ftp://me:s3cret@written'),
    ({ message }) => message.includes('socks5://') && !message.includes('s3cret'),
  );
});
