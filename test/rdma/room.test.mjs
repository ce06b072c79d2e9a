import { expect, test } from '../support/guests/index.mjs';
import { writeBeforeRead } from '../support/scenarios/room.mjs';

test('with directDial, both ends can write 4 MiB before either reads', ({ a, b }) =>
  writeBeforeRead({ transport: 'rdma', a, b, env: { SDP_DIRECT_DIAL: '1' } }));

// `network` skips this where the hosts are not guests, whose settings alone may be changed.
test('in a cgroup of 256 MiB, memoryLimit is a quarter of that, and 60 stalled readers fit', async ({
  a,
  network: _,
}) => {
  const group = '/sys/fs/cgroup/small';
  await a.run(`mountpoint -q /sys/fs/cgroup || mount -t cgroup2 none /sys/fs/cgroup
    echo +memory > /sys/fs/cgroup/cgroup.subtree_control; mkdir -p ${group}; echo 256M > ${group}/memory.max`);
  const under = ['sh', '-c', `echo $$ > ${group}/cgroup.procs && exec "$@"`, 'sh'];
  const stall = async ({ net, require }) => {
    const { once } = require('node:events');
    const { sleep, until } = require('./test/support/wait.cjs');
    const readers = [];
    const server = net.createServer({ pauseOnConnect: true }, (socket) => readers.push(socket));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const message = Buffer.alloc(4 << 20);
    for (let i = 0; i < 60; i++) net.connect(server.address().port, '127.0.0.1').end(message);
    await until(() => readers.length === 60);
    await sleep(3000);
    const { bufferBytes, established } = net.stats();
    await Promise.all(readers.map((socket) => once(socket.resume(), 'close')));
    server.close();
    const read = readers.reduce((sum, socket) => sum + socket.bytesRead, 0);
    return { limit: net.configure().memoryLimit, bufferBytes, shm: established.shm, read };
  };
  const seen = await a.node(stall, { under, env: { SDP_TRANSPORTS: 'shm' } }).result();
  expect(seen).toMatchObject({ limit: 64 << 20, shm: 120, read: 60 * (4 << 20) });
  expect(seen.bufferBytes).toBeLessThanOrEqual(seen.limit);
});
