import { Duplex } from 'node:stream';
import { constants, deflateRawSync } from 'node:zlib';

const CONTROL_V3 = 0x8003_0000;
const [SYN_STREAM, SYN_REPLY, RST_STREAM, PING] = [1, 2, 3, 6].map((type) => CONTROL_V3 + type);
const FIN = 1;
const FRAME_HEAD_BYTES = 8;
const ZLIB_HEADER = Buffer.from([0x78, 0x01]);
/** A header count of zero, as one piece of the zlib stream that spans a connection's responses. */
const NO_HEADERS = deflateRawSync(Buffer.alloc(4), { finishFlush: constants.Z_SYNC_FLUSH });

/**
 * As much of a SPDY/3.1 server as Kubernetes' streams need. They use no flow control, and open in a
 * fixed order, so their compressed headers go unread. The streams close with the socket.
 */
export function acceptSpdyStreams(socket: Duplex, onStream: (stream: Duplex) => void): void {
  const streams = new Map<number, Duplex>();
  let unread = Buffer.alloc(0);

  /** `kind` is a control frame's version and type, or a data frame's stream. */
  function send(kind: number, flags: number, payload: Buffer, onSent?: () => void) {
    const head = Buffer.alloc(FRAME_HEAD_BYTES);
    head.writeUInt32BE(kind);
    head.writeUInt8(flags, 4);
    head.writeUIntBE(payload.length, 5, 3);
    socket.write(Buffer.concat([head, payload]), () => onSent?.());
  }

  function accept(idBytes: Buffer) {
    const id = idBytes.readUInt32BE();
    const opening = streams.size === 0 ? [ZLIB_HEADER] : [];
    send(SYN_REPLY, 0, Buffer.concat([idBytes, ...opening, NO_HEADERS]));
    const stream = new Duplex({
      read() {},
      write: (bytes, _encoding, done) => send(id, 0, bytes, done),
      final: (done) => send(id, FIN, Buffer.alloc(0), done),
    });
    streams.set(id, stream);
    onStream(stream);
  }

  function receive(kind: number, flags: number, payload: Buffer) {
    if (kind === SYN_STREAM) accept(payload.subarray(0, 4));
    else if (kind === RST_STREAM) streams.get(payload.readUInt32BE())?.destroy();
    else if (kind === PING) send(PING, 0, payload);
    else {
      streams.get(kind)?.push(payload);
      if (flags & FIN) streams.get(kind)?.push(null);
    }
  }

  socket.on('data', (bytes) => {
    unread = Buffer.concat([unread, bytes]);
    while (unread.length >= FRAME_HEAD_BYTES) {
      const frameBytes = FRAME_HEAD_BYTES + unread.readUIntBE(5, 3);
      if (unread.length < frameBytes) return;
      receive(unread.readUInt32BE(), unread[4], unread.subarray(FRAME_HEAD_BYTES, frameBytes));
      unread = unread.subarray(frameBytes);
    }
  });
  socket.on('end', () => socket.end());
  socket.on('close', () => streams.forEach((stream) => stream.destroy()));
}
