// The types of `import net from 'sdp-net'`.
import api from './typings.js';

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
  TransportChange,
} from './net/api.js';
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
} from './net/api.js';
export default api;
