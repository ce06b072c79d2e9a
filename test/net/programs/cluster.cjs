// cluster.cjs MODULE [exclusive]: two workers share a port, and say how each client reached them.
const cluster = require('node:cluster');

const [name, exclusive] = process.argv.slice(2);
const net = require(name);

if (cluster.isPrimary) {
  cluster.fork();
  cluster.fork();
} else {
  const server = net.createServer((socket) => {
    socket.end(JSON.stringify([socket.transport, socket.fallbackReason?.code]));
  });
  server.listen({ host: '127.0.0.1', port: 0, exclusive: Boolean(exclusive) }, () => {
    console.log(JSON.stringify({ port: server.address().port, transports: server.transports }));
  });
}
