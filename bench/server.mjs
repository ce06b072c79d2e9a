// One contender's server: `node server.mjs MODULE ADDRESS`. Prints where it is, and ends when its input does.
import { once } from 'node:events';
import { serveWorkloads } from '../dist/cli/workloads/server.js';

const [moduleName, address] = process.argv.slice(2);
const net = await import(moduleName);
const server = net.createServer((socket) => serveWorkloads(socket, net.stats));
await once(server.listen({ host: address, port: 0 }), 'listening');
console.log(JSON.stringify({ net: { port: server.address().port } }));
process.stdin.on('end', () => process.exit()).resume();
