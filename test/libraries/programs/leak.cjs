// Holds a connection open, and prints what three tools say of it.
const { once } = require('node:events');
const net = require('node:net');
const { format } = require('node:util');
const prometheus = require('prom-client');
const wtfnode = require('wtfnode');

async function main() {
  const { default: whyIsNodeRunning } = await import('why-is-node-running');
  const server = net.createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const client = net.connect(server.address().port, '127.0.0.1');
  const [[peer]] = await Promise.all([once(server, 'connection'), once(client, 'connect')]);

  const lines = [];
  const log = (...parts) => lines.push(format(...parts));
  whyIsNodeRunning({ error: log });
  wtfnode.setLogger('info', log);
  wtfnode.dump();
  prometheus.collectDefaultMetrics();
  log(await prometheus.register.metrics());
  const ends = [client, peer].map((end) => `127.0.0.1:${end.localPort} -> 127.0.0.1:${end.remotePort}`);
  console.log(JSON.stringify({ transport: client.transport, ends, text: lines.join('\n') }));
  client.destroy();
  server.close();
}

main();
