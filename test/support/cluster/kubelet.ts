import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Sandbox } from '../../../bench/sandbox/sandbox.ts';
import { acceptSpdyStreams } from './spdy.ts';

export const POD = 'stand-in';
export const POD_PATH = `/api/v1/namespaces/default/pods/${POD}`;

const COMMAND_PROTOCOL = 'v4.channel.k8s.io';
const PORT_PROTOCOL = 'portforward.k8s.io';

/**
 * Gives the sandbox a Node and one running Pod, with no container runtime. `exec` runs its command
 * on this machine, `attach` reaches a `cat`, and every port echoes.
 */
export async function startKubelet(sandbox: Sandbox) {
  // Commands run only for a caller that knows this name, and so has read the Pod.
  const container = randomUUID();
  const tunnels = new Set<Duplex>();
  const informers = new Set<ServerResponse>();
  let log = '';

  const server = createServer({ cert: sandbox.serving.cert, key: sandbox.serving.key });
  server.on('request', (request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'https://kubelet');
    if (!pathname.startsWith('/containerLogs/')) return response.writeHead(404).end();
    if (!searchParams.has('follow')) return response.end(log);
    informers.add(response.on('close', () => informers.delete(response)));
    response.write(log);
  });
  server.on('upgrade', (request, socket) => {
    tunnels.add(socket.on('error', () => {}).on('close', () => tunnels.delete(socket)));
    const { pathname, searchParams } = new URL(request.url, 'https://kubelet');
    const [, action, , , target] = pathname.split('/');
    const protocol = action === 'portForward' ? PORT_PROTOCOL : COMMAND_PROTOCOL;
    const isOffered = request.headersDistinct['x-stream-protocol-version']?.includes(protocol);
    if (!isOffered || (action !== 'portForward' && target !== container)) {
      return socket.resume().end('HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n');
    }
    socket.write(
      'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n' +
        `X-Stream-Protocol-Version: ${protocol}\r\n\r\n`,
    );
    if (action === 'portForward') return echoPorts(socket);
    const command = action === 'exec' ? searchParams.getAll('command') : ['cat'];
    runCommand(sandbox, socket, command, searchParams);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  await register(sandbox, (server.address() as AddressInfo).port, container);

  return {
    /** How many tunnels and followed logs reach the Pod now. */
    openStreams: () => tunnels.size + informers.size,
    writeLog(text: string) {
      log += text;
      for (const informer of informers) informer.write(text);
    },
    /** As when the container exits. */
    endLog: () => informers.forEach((informer) => informer.end()),
    stop: () => void server.close(),
  };
}

export type Kubelet = Awaited<ReturnType<typeof startKubelet>>;

function runCommand(sandbox: Sandbox, socket: Duplex, command: string[], query: URLSearchParams) {
  // The order in which a client opens the streams that it asked for.
  const names = ['status', ...['input', 'output', 'error'].filter((name) => query.has(name))];
  const streams: Record<string, Duplex> = {};
  acceptSpdyStreams(socket, (stream) => {
    streams[names.shift()] = stream;
    if (names.length > 0) return;
    const { status, input, output, error } = streams;
    const child = sandbox.workspace.spawn(command[0], command.slice(1), {
      cwd: sandbox.workspace.directory,
      stdio: [input, output, error].map((wanted) => (wanted ? 'pipe' : 'ignore')),
    });
    input?.pipe(child.stdin.on('error', () => {}));
    child.stdout?.pipe(output);
    child.stderr?.pipe(error);
    child.on('close', (code) => status.end(JSON.stringify(exitStatus(code))));
    socket.on('close', () => child.kill());
  });
}

function exitStatus(code: number | null) {
  if (code === 0) return { status: 'Success' };
  const causes = [{ reason: 'ExitCode', message: String(code) }];
  return { status: 'Failure', reason: 'NonZeroExitCode', details: { causes } };
}

/** Each connection opens an error stream and then a data stream, so open one at a time. */
function echoPorts(socket: Duplex) {
  let opened = 0;
  acceptSpdyStreams(socket, (stream) => (opened++ % 2 === 0 ? stream.end() : stream.pipe(stream)));
}

async function register(sandbox: Sandbox, port: number, container: string) {
  const node = {
    metadata: { name: 'loopback' },
    status: {
      addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
      daemonEndpoints: { kubeletEndpoint: { Port: port } },
    },
  };
  const pod = {
    metadata: { name: POD },
    spec: { nodeName: 'loopback', containers: [{ name: container, image: 'none', stdin: true }] },
  };
  for (const { status, text } of [
    await sandbox.request('POST', '/api/v1/nodes', node),
    await sandbox.request('POST', '/api/v1/namespaces/default/pods', pod),
    await sandbox.request('PATCH', `${POD_PATH}/status`, { status: { phase: 'Running' } }),
  ]) {
    assert.ok(status < 300, text);
  }
}
