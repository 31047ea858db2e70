import assert from 'node:assert/strict';
import { it } from 'node:test';
import { Command } from 'commander';
import { addCommand } from '../../src/cli/commands/serve.ts';

function optionsOf(...flags: string[]) {
  const program = new Command().exitOverride().configureOutput({ writeErr() {} });
  addCommand(program);
  const [serve] = program.commands;
  serve.action(() => {});
  program.parse(['serve', ...flags], { from: 'user' });
  return serve.opts();
}

it('listens on loopback unless told otherwise', () => {
  const { listen, adminListen } = optionsOf();
  assert.deepEqual(listen, { host: '127.0.0.1', port: 8443 });
  assert.deepEqual(adminListen, { host: '127.0.0.1', port: 9090 });
  assert.deepEqual(optionsOf('--listen=[::1]:0').listen, { host: '::1', port: 0 });
  assert.deepEqual(optionsOf('--listen=:443').listen, { host: '', port: 443 });
});

it('takes API servers repeated or in a list, each once', () => {
  const { upstream } = optionsOf('--upstream=https://a:1, b', '--upstream=https://a:1/');
  assert.deepEqual(upstream.map(String), ['https://a:1/', 'https://b/']);
});

for (const [flags, message] of [
  [['--listen=8443'], /Write HOST:PORT/],
  [['--admin-listen=localhost:70000'], /Write HOST:PORT/],
  [['--upstream=http://localhost'], /Write https:/],
  [['--upstream=https://a,'], /Write https:/],
  [['--upstream=https://a', '--upstream-endpoints'], /cannot be used with/],
  [['--shutdown-delay-duration=5'], /Write a time from 0s to 1h/],
  [['--shutdown-watch-termination-grace-period=-1s'], /Write a time from 0s to 1h/],
  [['--policy=p.yaml', '--policy-configmap=a/b'], /cannot be used with/],
]) {
  it(`refuses ${flags.join(' ')}`, () => assert.throws(() => optionsOf(...flags), message));
}
