// One contender's servers: `node server.mjs MODULE ADDRESS|unix [--web]`.
// Prints where they are, and ends when its input does.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import { parseArgs } from 'node:util';
import { serveWorkloads } from '../dist/cli/workloads/server.js';
import { BODY, selfSigned } from './web.mjs';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { web: { type: 'boolean' } },
});
const [moduleName, address] = positionals;
const net = await import(moduleName);

/** Resolves to the options that reach it. */
async function listen(server) {
  const path = `\0sdp-net-bench-${randomUUID()}`;
  await once(
    server.listen(address === 'unix' ? { path, backlog: 4096 } : { host: address, port: 0 }),
    'listening',
  );
  return address === 'unix' ? { path } : { port: server.address().port };
}

async function webServers() {
  const { WebSocketServer } = await import('ws');
  const keys = selfSigned();
  const answer = (_request, response) => response.end(BODY);
  const plain = http.createServer(answer);
  new WebSocketServer({ server: plain }).on('connection', (ws) => ws.on('message', (data) => ws.send(data)));
  return {
    http: await listen(plain),
    https: await listen(https.createServer(keys, answer)),
    http2: await listen(http2.createSecureServer(keys, answer)),
  };
}

const serve = (socket) => serveWorkloads(socket, net.stats);
const places = { net: await listen(net.createServer(serve)), ...(values.web && (await webServers())) };
console.log(JSON.stringify(places));
process.stdin.on('end', () => process.exit()).resume();
