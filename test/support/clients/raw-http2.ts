import { once } from 'node:events';
import { connect } from 'node:tls';

const [HEADERS, RST_STREAM, SETTINGS, GOAWAY, CONTINUATION] = [1, 3, 4, 7, 9];
const [END_STREAM, ACK, END_HEADERS] = [1, 1, 4];
const CANCEL = Buffer.from([0, 0, 0, 8]);
const MAX_FRAME_BYTES = 16_384;

function frame(type, flags, streamId, payload = Buffer.alloc(0)) {
  const head = Buffer.from([0, 0, 0, type, flags, 0, 0, 0, 0]);
  head.writeUIntBE(payload.length, 0, 3);
  head.writeUInt32BE(streamId, 5);
  return Buffer.concat([head, payload]);
}

/** An HPACK string, with its length as an integer of a 7-bit prefix. */
function literal(text) {
  const length = [Math.min(text.length, 127)];
  for (let rest = text.length - 127; rest >= 0; rest = rest < 128 ? -1 : rest >> 7) {
    length.push(rest < 128 ? rest : 128 | (rest & 127));
  }
  return Buffer.concat([Buffer.from(length), Buffer.from(text, 'latin1')]);
}

/** An HTTP/2 client that, unlike Node's, heeds no limit that the server states. */
export async function connectRawHttp2(url: string, ca: string, token: string) {
  const { hostname: host, port } = new URL(url);
  const socket = connect({ host, port: Number(port), ca, ALPNProtocols: ['h2'] });
  await once(socket, 'secureConnect');
  const heard = {
    /** By stream: `answered` or `reset`. */
    streams: new Map<number, string>(),
    hasGoneAway: false,
  };
  let unread = Buffer.alloc(0);
  socket.on('error', () => {});
  socket.on('close', () => (heard.hasGoneAway = true));
  socket.on('data', (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= 9 && unread.length >= 9 + unread.readUIntBE(0, 3)) {
      const [end, type, id] = [9 + unread.readUIntBE(0, 3), unread[3], unread.readUInt32BE(5)];
      const earlier = heard.streams.get(id);
      if (type === HEADERS) heard.streams.set(id, 'answered');
      else if (type === RST_STREAM) heard.streams.set(id, earlier ?? 'reset');
      else if (type === GOAWAY) heard.hasGoneAway = true;
      else if (type === SETTINGS && unread[4] !== ACK) socket.write(frame(SETTINGS, ACK, 0));
      unread = unread.subarray(end);
    }
  });
  socket.write('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');
  socket.write(frame(SETTINGS, 0, 0));

  let lastId = -1;
  return {
    heard,
    /** The frames that make the next GET, and the one that resets it. */
    request(path: string, { lines = [] } = {}) {
      const id = (lastId += 2);
      const fields = [
        ...[':method', 'GET', ':scheme', 'https', ':authority', host, ':path', path],
        ...['authorization', `Bearer ${token}`, ...lines],
      ];
      const block = Buffer.concat(
        fields.flatMap((text, i) => (i % 2 ? [literal(text)] : [Buffer.alloc(1), literal(text)])),
      );
      const frames = [];
      for (let at = 0; at < block.length; at += MAX_FRAME_BYTES) {
        const end = at + MAX_FRAME_BYTES;
        const flags = (end >= block.length ? END_HEADERS : 0) | (at ? 0 : END_STREAM);
        frames.push(frame(at ? CONTINUATION : HEADERS, flags, id, block.subarray(at, end)));
      }
      return { bytes: Buffer.concat(frames), reset: frame(RST_STREAM, 0, id, CANCEL) };
    },
    write: (frames: Buffer[]) => socket.write(Buffer.concat(frames)),
    close: () => socket.destroy(),
  };
}
