// The outages that resume.test.mjs leaves out for time.
import { describe } from 'vitest';
import { project, released } from '../support/index.mjs';
import { cache } from '../support/programs.mjs';
import {
  dropRdma,
  eventually,
  exchange,
  expect,
  KiB,
  MiB,
  nextPort,
  sleep,
  startProgram,
  testWithMoves as test,
} from './support/index.mjs';
import { addDevice, deleteDevice, dropTcp } from './support/outages.mjs';
import {
  ANY_MOVES,
  expectMoved,
  expectWhole,
  linkWith,
  standbyLinks,
  startAfresh,
  startFleet,
  stateOf,
  WITH_TCP,
  WITHOUT_TCP,
} from './support/resume.mjs';

// Ten ends on each host only read, and so may not know.
const PAUSED = Array(2).fill(
  expect.toSatisfy(({ paused, rdma = 0 }) => paused >= 40 && paused + rdma === 50),
);
// Far below resumeTimeout, and roomy for an emulated host.
const PROMPTLY = 10_000;

describe.for([
  ['with TCP', { ...WITH_TCP, retryCount: 6 }],
  ['without TCP', { ...WITHOUT_TCP, retryCount: 6 }],
])('%s', { timeout: 240_000 }, ([, sdp]) => {
  const hasTcp = sdp.transports.includes('tcp');
  const expectOffRdma = (fleet) =>
    hasTcp ? expectMoved(fleet, 'tcp') : eventually(() => fleet.both('summary')).toEqual(PAUSED);

  test('the link is down for 20 s', async ({ A, B, network }) => {
    const fleet = await startFleet(A, B, sdp);
    await network.setCable(false);
    await sleep(20_000);
    expect(await fleet.both('summary')).toEqual(PAUSED);
    await network.setCable(true);
    await expectMoved(fleet, 'rdma');
    await expectWhole(fleet);
  });

  test.for(['a', 'b'])(
    "host %s's device is deleted and added again, twice",
    async (name, { a, b, network }) => {
      const host = { a, b }[name];
      const fleet = await startFleet(...(await startAfresh({ a, b, network }, [host])), sdp);
      for (let round = 0; round < 2; round++) {
        await deleteDevice(host);
        await expectOffRdma(fleet);
        await addDevice(host);
        await expectMoved(fleet, 'rdma');
      }
      await expectWhole(fleet);
    },
  );

  test.for(['a', 'b'])("host %s's device is deleted under full load", async (name, { a, b, network }) => {
    const host = { a, b }[name];
    const [A, B] = await startAfresh({ a, b, network }, [host]);
    const links = [];
    for (const zeroCopyThreshold of [0, 64 * KiB])
      links.push(await linkWith(a, A, B, { ...sdp, zeroCopyThreshold }));
    const exchanges = links.map((ends) =>
      exchange(ends, 48 * MiB, { sizes: [200, 300_000], moves: ANY_MOVES }),
    );
    await Promise.all(links.map(({ client }) => client.received(MiB)));
    await deleteDevice(host);
    await addDevice(host);
    await Promise.all(exchanges);
  });

  test('RoCE is blocked for a while, twice', async ({ b, A, B, network: _ }) => {
    const fleet = await startFleet(A, B, sdp);
    for (let round = 0; round < 2; round++) {
      const blocked = await dropRdma(b);
      await expectOffRdma(fleet);
      await blocked.stop();
      await expectMoved(fleet, 'rdma');
    }
    await expectWhole(fleet);
  });

  test('one of two adapters is lost, and then the other', async ({ a, b, network }) => {
    const fleet = await startFleet(...(await startAfresh({ a, b, network }, [a, b])), sdp);
    await network.setCable(false);
    await expectMoved(fleet, 'rdma');
    await network.setCable(true);
    await dropRdma(a, 'iifname eth1');
    await expectMoved(fleet, 'rdma');
    await expectWhole(fleet);
  });

  describe.for(['client', 'server'])('a killed %s is noticed', (role) => {
    test.for(['on RDMA', 'off RDMA', 'in a pause'])('%s', async (when, { a, b, A, B, network }) => {
      const victim = startProgram(role === 'server' ? a : b);
      const ends = await linkWith(a, ...(role === 'server' ? [victim, B] : [A, victim]), sdp);
      const survivor = role === 'server' ? ends.client : ends.server;
      let mend = () => {};
      if (when === 'off RDMA') {
        const blocked = await dropRdma(a);
        if (!hasTcp) mend = blocked.stop;
      } else if (when === 'in a pause') {
        await network.setCable(false);
        mend = () => network.setCable(true);
      }
      if (when !== 'on RDMA') {
        await survivor.send(1000);
        if (when === 'off RDMA' && hasTcp) await survivor.moved();
        else await eventually(stateOf(survivor)).toBe('paused');
      }
      victim.process.kill('SIGKILL');
      await victim.process.exit();
      await mend();
      await eventually(() => survivor.state(), PROMPTLY).toMatchObject({ error: { code: 'ECONNRESET' } });
    });
  });
});

describe('a stream that may use TCP', { timeout: 240_000 }, () => {
  test('goes back to RDMA when TCP fails in turn', async ({ a, A, B, network: _ }) => {
    const fleet = await startFleet(A, B, WITH_TCP);
    const blocked = await dropRdma(a);
    await expectMoved(fleet, 'tcp');
    await dropTcp(a);
    await blocked.stop();
    await expectMoved(fleet, 'rdma');
    await expectWhole(fleet);
  });

  test("goes on when a host's only device is deleted", async ({ a, b, network }) => {
    const fleet = await startFleet(...(await startAfresh({ a, b, network }, [])), WITH_TCP);
    // It returns only when the program has ended.
    a.spawn('rdma link delete rxe0');
    await expectMoved(fleet, 'tcp');
    await expectWhole(fleet);
  });

  test('takes along none that may not', async ({ a, A, B, network: _ }) => {
    const other = await linkWith(a, A, B, WITH_TCP);
    const client = await B.connect({ host: A.address, port: other.port, sdp: WITHOUT_TCP });
    const ends = { client, server: await other.listener.accept() };
    const blocked = await dropRdma(a);
    for (const each of [client, other.client]) await each.send(1000);
    await other.client.moved();
    await eventually(stateOf(client)).toBe('paused');
    await sleep(2000);
    await blocked.stop();
    await exchange(ends, 100_000, { moves: ['rdma>rdma'] });
  });

  test.for([
    ['left to the kernel', 'none', process.execPath],
    ['with reusePort', 'reusePort', `${cache}/node-22/bin/node`],
  ])("stays with its cluster's worker, %s", async ([, policy, node], { a, B, network: _ }) => {
    const port = nextPort();
    const primary = a.spawn([node, 'test/rdma/support/echo-cluster.cjs', port, policy]);
    await primary.next();
    const group = await B.connectInTurn(6, { host: a.address, port, sdp: WITH_TCP });
    await standbyLinks(a, 2);
    await dropRdma(a);
    for (const state of await group.finish(100_000))
      expect(state).toMatchObject({ received: 100_000, intact: true });
    primary.send('report');
    expect((await primary.next()).flat()).toEqual(Array(6).fill('rdma>tcp'));
  });

  test("tells the preload's TLS socket of its move", async ({ a, b, port, network: _ }) => {
    const talk = async ({ require, send, receive }, host, port, sdp) => {
      const { once } = require('node:events');
      const tls = require('node:tls');
      require('sdp-net').configure(sdp);
      const psk = Buffer.alloc(16, 1);
      const options = { ciphers: 'PSK+HIGH', checkServerIdentity: () => {} };
      const accept = async () => {
        const server = tls
          .createServer({ ...options, pskCallback: () => psk })
          .listen(port, () => send(port));
        return (await once(server, 'secureConnection'))[0];
      };
      const pskCallback = () => ({ psk, identity: 'client' });
      const socket = host ? tls.connect({ ...options, host, port, pskCallback }) : await accept();
      if (host) await once(socket, 'secureConnect');
      const changes = [];
      socket.on('transportchange', (change) => changes.push(change));
      send(socket.transport);
      await receive();
      socket.write('hello');
      const [greeting] = await once(socket, 'data');
      send([`${greeting}`, socket.transport, socket.sdpInfo().transport, changes]);
    };
    const start = (host, peer) =>
      host.node(talk, {
        args: [peer, port, WITH_TCP],
        nodeArgs: ['--require', `${project}/dist/register.js`],
      });
    const server = start(a, '');
    await server.next();
    const ends = [server, start(b, a.address)];
    for (const end of ends) expect(await end.next()).toBe('rdma');
    await standbyLinks(a);
    await Promise.all([a, b].map((host) => dropRdma(host)));
    for (const end of ends) end.send('go');
    for (const end of ends)
      expect(await end.next()).toEqual(['hello', 'tcp', 'tcp', [{ from: 'rdma', to: 'tcp' }]]);
  });
});

test.for(['client', 'server'])(
  'with a released %s, a stream moves to TCP when its path fails',
  async (role, { a, b, A, B, network: _ }) => {
    const env = { SDP_TEST_PACKAGE: await released() };
    const host = role === 'server' ? a : b;
    await host.refresh();
    // The variable would point the release at this build's addon.
    const old = startProgram(host, { env, under: ['env', '-u', 'SDP_NET_PREBUILD'] });
    const { client, server } = await linkWith(a, ...(role === 'server' ? [old, B] : [A, old]), WITH_TCP);
    await dropRdma(a);
    for (const end of [client, server]) await end.send(1000);
    for (const end of [client, server])
      await eventually(() => end.state(), PROMPTLY).toMatchObject({ transport: 'tcp', moves: ANY_MOVES });
  },
);
