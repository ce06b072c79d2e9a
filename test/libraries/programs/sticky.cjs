// A Socket.IO cluster as @socket.io/sticky documents it. Prints its port.
const cluster = require('node:cluster');
const { on, once } = require('node:events');
const http = require('node:http');
const { setupPrimary, setupWorker } = require('@socket.io/sticky');
const { Server } = require('socket.io');

async function primary() {
  const server = http.createServer();
  setupPrimary(server, { loadBalancingMethod: 'round-robin' });
  cluster.setupPrimary({ serialization: 'advanced' });
  cluster.on('message', (worker, { type, data }) => {
    if (type === 'sticky:connection') worker.send({ bound: data });
  });
  await Promise.all([cluster.fork(), cluster.fork()].map((worker) => once(worker, 'message')));
  server.listen(0, '127.0.0.1', () => console.log(JSON.stringify(server.address().port)));
}

function worker() {
  const io = new Server(http.createServer());
  setupWorker(io);
  // The library names a session to its client before it tells the primary, so on a busy machine the next request can
  // reach the wrong worker, on TCP too. Here the primary learns first.
  const { generateId } = io.engine;
  io.engine.generateId = async (request) => {
    const id = generateId(request);
    process.send({ type: 'sticky:connection', data: id });
    for await (const [{ bound }] of on(process, 'message')) if (bound === id) return id;
  };
  io.on('connection', (socket) =>
    socket.on('measure', (text, reply) => reply([text.length, socket.handshake.address, cluster.worker.id])),
  );
  process.send('ready');
}

cluster.isPrimary ? primary() : worker();
