// One contender's server: `node server.mjs MODULE ADDRESS|unix`. Prints where it is, and ends when its input does.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { serveWorkloads } from '../dist/cli/workloads/server.js';

const [moduleName, address] = process.argv.slice(2);
const net = await import(moduleName);
const path = `\0sdp-net-bench-${randomUUID()}`;
const server = net.createServer((socket) => serveWorkloads(socket, net.stats));
await once(
  server.listen(address === 'unix' ? { path, backlog: 4096 } : { host: address, port: 0 }),
  'listening',
);
console.log(JSON.stringify({ net: address === 'unix' ? { path } : { port: server.address().port } }));
process.stdin.on('end', () => process.exit()).resume();
