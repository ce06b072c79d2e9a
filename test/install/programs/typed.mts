import type { AddressInfo, Socket as NodeSocket } from 'node:net';
import net, { configure, type Socket, stats, type Transport } from 'sdp-net';
import 'sdp-net/register';

export function mistakes(): void {
  // @ts-expect-error: there is no such transport
  configure({ transports: ['udp'] });
  // @ts-expect-error: this option is the process's, not a socket's
  net.connect({ port: 1, sdp: { memoryLimit: 1 } });
}

const server = net.createServer({ sdp: { transports: ['shm'] } }, (peer) =>
  peer.end(peer.sdpInfo()?.state ?? ''),
);
server.listen(0, '127.0.0.1', () => {
  const socket: Socket = net.connect((server.address() as AddressInfo).port, '127.0.0.1');
  (socket satisfies NodeSocket).on('data', (state) => {
    const transport: Transport | undefined = socket.transport;
    console.log(JSON.stringify({ state: String(state), transport, ends: stats().established.shm }));
    server.close();
  });
});
