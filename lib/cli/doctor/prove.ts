// Proof that a transport works: a real connection from this machine to itself.
import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { connect, createServer, type Socket } from '../../net/api.js';
import { byteSize, describeError } from '../output.js';
import { limit, listen } from '../sockets.js';
import type { Check } from './check.js';

// Enough to use up the first credits and grow the buffers.
const BYTES = 256 * 1024;

export async function prove(
  transport: 'shm' | 'rdma' | 'tcp',
  host: string,
  timeout: number,
): Promise<Check> {
  const sdp = { transports: [transport] };
  const accepted: Socket[] = [];
  const server = createServer({ sdp, allowHalfOpen: true }, (socket) => {
    accepted.push(socket);
    socket.on('error', () => {}).pipe(socket); // the client reports it
  });
  try {
    const port = await listen(server, { host, port: 0 });
    const sent = randomBytes(BYTES);
    const client = limit(connect({ host, port, sdp }), timeout).end(sent);
    if (!sent.equals(await buffer(client))) throw new Error('The bytes that came back are not those sent');
    return { name: transport, status: 'ok', detail: `sent ${byteSize(BYTES)} to ${host} and back` };
  } catch (error) {
    return { name: transport, status: 'failed', detail: describeError(error as Error) };
  } finally {
    server.close();
    for (const socket of accepted) socket.destroy();
  }
}
