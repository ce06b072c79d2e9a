// The server's side of every workload.
import type { Socket } from 'node:net';
import type { Stats } from '../../platform/types.js';
import { Pattern } from './pattern.js';
import { decodeRequest, REQUEST_SIZE, type Request, Service } from './protocol.js';

export interface Usage {
  cpuMicroseconds: number;
  stats?: Stats | undefined;
}

export function cpuMicroseconds(): number {
  const { user, system } = process.cpuUsage();
  return user + system;
}

// The clock is read about once in this many bytes, since reading it costs as much as a small write.
const BYTES_PER_CLOCK_READ = 16 * 1024;

function stream(socket: Socket, { size, milliseconds }: Request): void {
  const { writes } = new Pattern(size);
  const writesPerClockRead = Math.ceil(BYTES_PER_CLOCK_READ / size);
  const end = performance.now() + milliseconds;
  let count = 0;
  const writeOn = (): void => {
    while (count === 0 || count % writesPerClockRead !== 0 || performance.now() < end) {
      if (!socket.write(writes[count++ % writes.length] as Buffer)) return;
    }
    socket.off('drain', writeOn).end();
  };
  socket.on('drain', writeOn);
  writeOn();
}

/** A 'connection' listener. `stats` is sdp-net's, in a process that has it. */
export function serveWorkloads(socket: Socket, stats?: () => Stats, description: string[] = []): void {
  let head: Buffer | undefined;
  let request: Request | undefined;
  socket.on('error', () => {}); // a client that gives up is no concern of the next
  socket.on('drain', () => socket.resume());
  socket.on('data', (chunk: Buffer) => {
    if (!request) {
      head = head ? Buffer.concat([head, chunk]) : chunk;
      if (head.length < REQUEST_SIZE) return;
      request = decodeRequest(head);
      if (!request) socket.destroy();
      else if (request.service === Service.Stream) stream(socket, request);
      else if (request.service === Service.Describe) socket.end(description.join('\n'));
      else if (request.service === Service.Reset) socket.resetAndDestroy();
      else if (request.service === Service.Usage) {
        socket.end(JSON.stringify({ cpuMicroseconds: cpuMicroseconds(), stats: stats?.() } satisfies Usage));
      }
      chunk = head.subarray(REQUEST_SIZE);
    }
    if (request?.service === Service.Echo && chunk.length > 0 && !socket.write(chunk)) socket.pause();
  });
}
