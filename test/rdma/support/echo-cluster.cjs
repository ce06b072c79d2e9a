// echo-cluster.cjs PORT rr|none|reusePort: two workers that echo. At a line of input it prints, for each worker, the transports
// that each of its connections has had.
const cluster = require('node:cluster');
const { once } = require('node:events');

const [port, policy] = process.argv.slice(2);

async function lead() {
  cluster.schedulingPolicy = policy === 'rr' ? cluster.SCHED_RR : cluster.SCHED_NONE;
  const workers = [cluster.fork(), cluster.fork()];
  // With reusePort, the primary gets no 'listening'.
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  console.log(port);
  await once(process.stdin, 'data');
  const ask = async (worker) => worker.send('report') && (await once(worker, 'message'))[0];
  console.log(JSON.stringify(await Promise.all(workers.map(ask))));
}

function serve() {
  const seen = [];
  require('sdp-net')
    .createServer({ allowHalfOpen: true }, (socket) => {
      const index = seen.push(socket.transport) - 1;
      socket.on('transportchange', ({ to }) => {
        seen[index] += `>${to}`;
      });
      socket.pipe(socket);
    })
    .listen({ port: Number(port), reusePort: policy === 'reusePort' }, () => process.send('listening'));
  process.on('message', () => process.send(seen));
}

if (cluster.isPrimary) lead();
else serve();
