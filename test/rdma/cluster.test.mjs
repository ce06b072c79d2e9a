import { beforeAll } from 'vitest';
import { released } from '../support/index.mjs';
import { startClient, startCluster } from '../support/scenarios/cluster.mjs';
import { expect, nextPort, test, visitByEachRoute } from './support/index.mjs';

let root;
beforeAll(async () => {
  root = await released();
}, 600_000);

// Clients allow only RDMA, so that a gap in the group shows as an error.
const sdp = { transports: ['rdma'] };

test('workers share a port, and it outlives each owner', async ({ a, b, B, port }) => {
  await Promise.all([a.refresh(), b.refresh()]);
  const [client, old] = [undefined, root].map((from) => startClient(b, { host: a.address, port, sdp }, from));
  // The first is started alone, and so owns the port.
  const { run } = await startCluster(a, { workers: 1, listen: { port } });
  await Promise.all([run('fork'), run('fork')]);
  await client.meet(['rdma 1', 'rdma 2', 'rdma 3']);
  const shares = await client.ask(30);
  expect(Object.keys(shares).sort()).toEqual(['rdma 1', 'rdma 2', 'rdma 3']);
  expect(Math.min(...Object.values(shares))).toBeGreaterThanOrEqual(6);
  await old.meet(['rdma 1', 'rdma 2', 'rdma 3']);
  // The primary hands the requests for a key to each worker in turn.
  expect(await visitByEachRoute(B, a, port)).toEqual({ rdma: 6 });

  // Only a client that has lately been redirected waits for the port's next owner.
  await client.meet(['rdma 2']);
  const tally = await client.during(4, () => run('drain', 1));
  expect(Object.keys(tally).filter((outcome) => !/^rdma \d$/.test(outcome))).toEqual([]);
  await client.meet(['rdma 2', 'rdma 3']);

  // One of these two owns the port now, so both are killed in turn.
  await run('kill', 2);
  await client.meet(['rdma 3']);
  await run('fork');
  await client.meet(['rdma 3', 'rdma 4']);
  await run('kill', 3);
  await Promise.all([client.meet(['rdma 4']), old.meet(['rdma 4'])]);
  expect([await client.ask(4), await old.ask(2)]).toEqual([{ 'rdma 4': 4 }, { 'rdma 4': 2 }]);
  expect(await visitByEachRoute(B, a, port)).toEqual({ rdma: 6 });
});

test("servers on one inherited socket share it, and keep a client's own port", async ({ a, port }) => {
  const share = async ({ net, require }, host, port, localPorts) => {
    const { once } = require('node:events');
    const { spawn } = require('node:child_process');
    const sdp = { transports: ['rdma', 'tcp'] };
    const server = net.createServer({ sdp }, (socket) => socket.end('parent'));
    await once(server.listen(port, host), 'listening');
    const source = `require('sdp-net').createServer((socket) => socket.end('child')).listen({ fd: 3 }, console.log)`;
    const child = spawn(process.execPath, ['-e', source], {
      stdio: ['ignore', 'pipe', 'inherit', server._handle.fd],
    });
    await once(child.stdout, 'data');
    const seen = new Set();
    for (const localPort of localPorts) {
      const socket = net.connect({ host, port, localPort, sdp: { transports: ['rdma'] } });
      await once(socket, 'connect');
      seen.add(`${socket.localPort === localPort} ${await socket.toArray()}`);
    }
    child.kill();
    server.close();
    return [...seen].sort();
  };
  const localPorts = Array.from({ length: 8 }, nextPort);
  expect(await a.call(share, a.address, port, localPorts)).toEqual(['true child', 'true parent']);
});
