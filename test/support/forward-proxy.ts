import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { connect, createServer } from 'node:net';

/** A forward proxy that notes each host that it is asked for, and connects to that port on loopback. */
export async function startForwardProxy(t, scheme: 'http' | 'https' | 'socks5', pair?) {
  const asked = new Set();
  const logins = new Set();
  const sockets = new Set();
  function join(client, host, port) {
    asked.add(host);
    const onward = connect(port, '127.0.0.1').on('error', () => client.destroy());
    client
      .on('close', () => onward.destroy())
      .pipe(onward)
      .pipe(client);
  }
  function serveConnect({ url, headers }, client) {
    logins.add(atob(headers['proxy-authorization']?.slice('Basic '.length) ?? ''));
    client.on('error', () => {}).write('HTTP/1.1 200 OK\r\n\r\n');
    const [host, port] = url.split(':');
    join(client, host, Number(port));
  }
  function serveSocks(client) {
    client.once('data', () => {
      client.write(Buffer.from([5, 0]));
      client.once('data', (order) => {
        client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
        join(client, order.subarray(5, -2).toString(), order.readUInt16BE(order.length - 2));
      });
    });
  }
  const server =
    scheme === 'socks5'
      ? createServer(serveSocks)
      : (scheme === 'http' ? createHttpServer() : createHttpsServer(pair)).on(
          'connect',
          serveConnect,
        );
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => (server.close(), sockets.forEach((socket) => socket.destroy())));
  return { url: `${scheme}://127.0.0.1:${server.address().port}`, asked, logins };
}
