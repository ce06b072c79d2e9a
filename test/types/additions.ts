import type nodeNet from 'node:net';
import net, {
  type ConnectionInfo,
  configure,
  connections,
  type SdpOptions,
  stats,
  type Transport,
} from 'sdp-net';

export const standsIn: typeof nodeNet = net;

const sdp: SdpOptions = { transports: ['rdma', 'tcp'], maxCmRetries: 3, directDial: true };
const options: net.NetConnectOpts = { port: 1, sdp };
const serverOptions: net.ServerOpts = { sdp };

export const server: net.SdpServer = net
  .createServer(serverOptions, (socket) => socket.sdpInfo()?.sendCredits)
  .on('error', () => {})
  .on('connection', (socket) => socket.fallbackReason?.code === 'SDP_SHARED_PORT')
  .once('connection', (socket) => socket.sdpInfo());

export const transports: (Transport | undefined)[] = [
  ...server.transports,
  net.connect(options).setNoDelay().transport,
  new net.Socket({ sdp }).connect({ port: 1, sdp }).sdpInfo()?.transport,
];
export const describe = (socket: net.Socket) => [socket.transport, socket.sdpInfo?.()];
export const reports: [number, number, ConnectionInfo[]] = [
  configure({ exitLinger: 0 }).memoryLimit,
  stats().established.shm,
  connections(),
];

// @ts-expect-error: no such transport
net.connect({ port: 1, sdp: { transports: ['udp'] } });
// @ts-expect-error: not an option of one server
net.createServer({ sdp: { memoryLimit: 1 } });
// @ts-expect-error: it is a flag
net.createServer({ sdp: { directDial: 1 } });
// @ts-expect-error: no such code
server.on('connection', (socket) => socket.fallbackReason?.code === 'SDP_TYPO');

net.connect({ port: 1, sdp: { resumeTimeout: 0 } }).on('transportchange', (change) => {
  const { to }: net.TransportChange = change;
  // @ts-expect-error: no such transport
  return to === 'shm' || to === 'udp';
});
