// One instance serves both `import` and `require`, so that they share options, counters and buffers.
import api from './index.js';

export * from 'node:net';
export type {
  ConnectionInfo,
  Device,
  FallbackCode,
  FallbackReason,
  NetConnectOpts,
  Options,
  SdpInfo,
  SdpOptions,
  SdpServer,
  SdpSocket,
  ServerOpts,
  SocketConnectOpts,
  SocketConstructorOpts,
  Stats,
  TcpNetConnectOpts,
  TcpSocketConnectOpts,
  Transport,
} from './api.js';
export {
  configure,
  connect,
  connections,
  createConnection,
  createServer,
  devices,
  Server,
  Socket,
  Stream,
  stats,
} from './api.js';
export default api;
