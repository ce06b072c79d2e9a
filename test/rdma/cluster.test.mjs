import { startClient, startCluster } from '../support/scenarios/cluster.mjs';
import { expect, nextPort, test, visitByEachRoute } from './support/index.mjs';

// Clients allow only RDMA, so that a gap in the group shows as an error.
const sdp = { transports: ['rdma'] };

test.for([false, true])(
  'with directDial %s, workers share a port, and it outlives each owner',
  async (directDial, { a, b, B, port }) => {
    const client = startClient(b, { host: a.address, port, sdp: { ...sdp, directDial } });
    // The first is started alone, and so owns the port.
    const env = { SDP_DIRECT_DIAL: `${directDial}` };
    const { run } = await startCluster(a, { workers: 1, listen: { port }, env });
    await Promise.all([run('fork'), run('fork')]);
    await client.meet(['rdma 1', 'rdma 2', 'rdma 3']);
    const shares = await client.ask(30);
    expect(Object.keys(shares).sort()).toEqual(['rdma 1', 'rdma 2', 'rdma 3']);
    expect(Math.min(...Object.values(shares))).toBeGreaterThanOrEqual(6);
    expect(await visitByEachRoute(B, a, port)).toEqual({ rdma: 6 });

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
    await client.meet(['rdma 4']);
    expect(await client.ask(4)).toEqual({ 'rdma 4': 4 });
    expect(await visitByEachRoute(B, a, port)).toEqual({ rdma: 6 });
  },
);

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
    // The kernel gives each connection to whichever is first.
    for (const localPort of localPorts) {
      if (seen.has('true parent')) server.close();
      const socket = net.connect({ host, port, localPort, sdp: { transports: ['rdma'] } });
      await once(socket, 'connect');
      seen.add(`${socket.localPort === localPort} ${await socket.toArray()}`);
    }
    child.kill();
    if (server.listening) server.close();
    return [...seen].sort();
  };
  const localPorts = Array.from({ length: 8 }, nextPort);
  expect(await a.call(share, a.address, port, localPorts)).toEqual(['true child', 'true parent']);
});
