// One instance serves both `import` and `require`, so that they share options, counters and buffers.
import { createRequire } from 'node:module';
import { importApi } from './from-esm.js';

const api = importApi(createRequire);

export * from 'node:net';
export const { configure, connect, connections, createConnection, createServer, devices } = api;
export const { Server, Socket, Stream, stats } = api;
export default api;
