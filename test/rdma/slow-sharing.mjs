// The other ways to share a port. Each starts many Nodes, which is slow under emulation.
import { writeFileSync } from 'node:fs';
import { project } from '../support/index.mjs';
import { cache, QUIET_PM2 } from '../support/programs.mjs';
import { startClient, startCluster } from '../support/scenarios/cluster.mjs';
import { expect, test, visitByEachRoute } from './support/index.mjs';

const NODE_22 = `${cache}/node-22/bin/node`;
const PRELOAD = `${project}/dist/register.js`;

const rdmaClient = (host, server, port) =>
  startClient(host, { host: server.address, port, sdp: { transports: ['rdma'] } });

test("a cluster that leaves scheduling to the kernel outlives the port's owner", async ({
  a,
  b,
  B,
  port,
}) => {
  const client = rdmaClient(b, a, port);
  const env = { NODE_CLUSTER_SCHED_POLICY: 'none' };
  const { run } = await startCluster(a, { workers: 1, listen: { port }, env });
  await run('fork');
  await client.meet(['rdma 1', 'rdma 2']);
  expect(await visitByEachRoute(B, a, port)).toEqual({ rdma: 6 });
  await run('kill', 1);
  await client.meet(['rdma 2']);
  expect(await client.ask(4)).toEqual({ 'rdma 2': 4 });
});

test("servers with reusePort outlive the port's owner", async ({ a, b, B, port }) => {
  const client = rdmaClient(b, a, port);
  const serve = async (id) => {
    const source = `
      const answer = (socket) => socket.end('${id} ' + socket.localPort);
      net.createServer((socket) => socket.once('data', () => answer(socket)))
        .listen({ port: ${port}, reusePort: true }, () => console.log(1));`;
    const server = a.spawn([NODE_22, '--require', PRELOAD, '-e', source]);
    await server.next();
    return server;
  };
  const first = await serve(1);
  await serve(2);
  await client.meet(['rdma 1', 'rdma 2']);
  expect(await visitByEachRoute(B, a, port)).toEqual({ rdma: 6 });
  first.kill('SIGKILL');
  await first.exit();
  await client.meet(['rdma 2']);
  expect(await client.ask(4)).toEqual({ 'rdma 2': 4 });
});

test("PM2's workers form a group, and reload without a loss", async ({ a, b, B, port, shared }) => {
  const client = rdmaClient(b, a, port);
  const script = `${shared}/api.js`;
  writeFileSync(
    script,
    `const answer = (socket) => socket.end(process.env.NODE_APP_INSTANCE + ' ' + socket.localPort);
    const server = require('node:net').createServer((socket) => socket.once('data', () => answer(socket)));
    server.listen(${port});
    process.on('SIGINT', () => server.close(() => process.exit()));`,
  );
  const env = {
    PM2_HOME: `/tmp/pm2-${port}`,
    ...QUIET_PM2,
  };
  const pm2 = (...args) => a.run([process.execPath, `${project}/node_modules/pm2/bin/pm2`, ...args], { env });
  const patience = ['--listen-timeout', '120000', '--kill-timeout', '60000'];
  const workers = ['rdma 0', 'rdma 1'];
  try {
    await pm2('start', script, '-i', '2', '--node-args', `--require ${PRELOAD}`, ...patience);
    await client.meet(workers);
    expect(await visitByEachRoute(B, a, port)).toEqual({ rdma: 6 });
    expect(Object.keys(await client.during(1, () => pm2('reload', 'api'))).sort()).toEqual(workers);
  } finally {
    await pm2('kill');
  }
});
