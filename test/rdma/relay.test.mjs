// What is different about handing a socket on, and about Node's deadlines, when the peer is another host.
import { dropRdma, expect, PATIENT, test, visit } from './support/index.mjs';

function balancer({ net, require, send }, port) {
  const child = require('node:child_process').fork('test/net/programs/taker.cjs', {
    execArgv: ['-r', 'sdp-net'],
  });
  const answer = (socket) => {
    socket.write(`${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress} ${socket.localPort}\n`);
    socket.pipe(socket);
  };
  net
    .createServer({ pauseOnConnect: true }, (socket) => child.send(String(answer), socket))
    .listen(port, '::', () => send('listening'));
}

test("a child that is sent an RDMA socket serves it, and sees the other host's address", async ({
  a,
  b,
  B,
  port,
}) => {
  await a.node(balancer, { args: [port] }).next();
  for (const [host, local, remote] of [
    [a.address, `::ffff:${a.address}`, `::ffff:${b.address}`],
    [a.address6, a.address6, b.address6],
  ]) {
    const { transport, localPort, text } = await B.evaluate(
      async ({ net }, options) => {
        const socket = net.connect(options);
        await new Promise((resolve, reject) => socket.on('connect', resolve).on('error', reject));
        const { transport, localPort } = socket;
        return { transport, localPort, text: (await socket.end('x'.repeat(100_000)).toArray()).join('') };
      },
      { host, port, sdp: PATIENT },
    );
    const [addresses, echo] = text.split('\n');
    expect([transport, addresses, echo.length]).toEqual([
      'rdma',
      `${remote} ${localPort} ${local} ${port}`,
      100_000,
    ]);
  }
});

test('on a slow network that drops RDMA, TCP has the whole of each deadline', async ({
  a,
  b,
  A,
  B,
  port,
  network: _,
}) => {
  // After this, no ARP request adds to the delay.
  await visit(B, await A.listen({ port }), { host: a.address, plain: true });
  await dropRdma(a);
  await b.run('tc qdisc add dev eth0 root netem delay 1600ms');
  const outcome = await b.call(
    async ({ net, require }, address, port) => {
      const addresses = [
        { address, family: 4 },
        { address: '::1', family: 6 },
      ];
      const socket = net.connect({
        host: 'both.test',
        port,
        lookup: (_name, _options, done) => done(null, addresses),
        autoSelectFamily: true,
        autoSelectFamilyAttemptTimeout: 2800,
        timeout: 2800,
        sdp: { fallbackDelay: 2000 },
      });
      socket.on('timeout', () => socket.destroy(new Error('timed out')));
      await require('node:events').once(socket, 'connect');
      socket.destroy();
      return [socket.transport, socket.fallbackReason.code];
    },
    a.address,
    port,
  );
  expect(outcome).toEqual(['tcp', 'SDP_TIMEOUT']);
});
