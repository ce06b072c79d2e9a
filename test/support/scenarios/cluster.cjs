// cluster.cjs LISTEN_OPTIONS: a primary without sdp-net, as PM2's is. It runs each command of its input, and prints the
// result. A worker answers each connection's first bytes with its id and its own port.
const cluster = require('node:cluster');
const { once } = require('node:events');

if (cluster.isWorker) {
  const { maxConnections, ...where } = JSON.parse(process.argv[2]);
  const server = require('node:net').createServer((socket) => {
    socket.on('error', () => {}).once('data', () => socket.end(`${cluster.worker.id} ${socket.localPort}`));
  });
  server.maxConnections = maxConnections;
  server.listen(where);
  process.on('message', () =>
    process.send('blocked', () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60_000)),
  );
} else {
  const fork = async (...execArgv) => {
    cluster.setupPrimary({ execArgv });
    return (await once(cluster.fork(), 'listening'))[0].port;
  };
  const commands = {
    fork: () => fork('--require', require.resolve('sdp-net/register')),
    forkPlain: () => fork(),
    drain: (worker) => once(worker.disconnect(), 'exit'),
    kill: (worker) => worker.process.kill('SIGKILL') && once(worker, 'exit'),
    stop: (worker) => worker.process.kill('SIGSTOP'),
    block: (worker) => worker.send('block') && once(worker, 'message'),
  };
  require('node:readline')
    .createInterface({ input: process.stdin })
    .on('line', async (line) => {
      const [command, id] = JSON.parse(line);
      console.log(JSON.stringify(await commands[command](cluster.workers[id])));
    });
}
