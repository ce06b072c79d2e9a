// One instance serves both `import` and `require`, so that they share options, counters and buffers.
import api from './api.js';

export * from 'node:net';
export type {
  ConnectionInfo,
  Device,
  FallbackCode,
  FallbackReason,
  Options,
  SdpInfo,
  SdpOptions,
  Stats,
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
