// The outages that outages.test.mjs and resume.test.mjs leave out for time.
import { describe } from 'vitest';
import { project, released } from '../support/index.mjs';
import { cache } from '../support/programs.mjs';
import {
  dropRdma,
  eventually,
  exchange,
  expect,
  KiB,
  link,
  linkByDefault,
  MiB,
  nextPort,
  PATIENT,
  sleep,
  startProgram,
  testWithMoves as test,
} from './support/index.mjs';
import { addDevice, deleteDevice, dropTcp } from './support/outages.mjs';
import {
  ANY_MOVES,
  expectMoved,
  expectOnTcp,
  expectWhole,
  MORTAL,
  startAfresh,
  startFleet,
  stateOf,
} from './support/resume.mjs';

// Ten ends on each host only read, and so may not know.
const PAUSED = Array(2).fill(
  expect.toSatisfy(({ paused, rdma = 0 }) => paused >= 40 && paused + rdma === 50),
);
// Far below resumeTimeout, and roomy for an emulated host.
const PROMPTLY = 10_000;

describe.for([
  ['with default options', undefined, 180],
  ['with directDial', { ...MORTAL, retryCount: 6 }, 20],
])('%s', { timeout: 400_000 }, ([, sdp, seconds]) => {
  const expectOffRdma = (fleet) =>
    sdp ? eventually(() => fleet.both('summary')).toEqual(PAUSED) : expectOnTcp(fleet);
  const open = (A, B, more) =>
    sdp
      ? link(A, B, { sdp: { ...sdp, ...more } })
      : linkByDefault(A, B, { server: { sdp: more }, client: { sdp: more } });

  test(`the link is down for ${seconds} s`, async ({ A, B, network }) => {
    const fleet = await startFleet(A, B, sdp);
    await network.setCable(false);
    await sleep(seconds * 1000);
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
    for (const zeroCopyThreshold of [0, 64 * KiB]) links.push(await open(A, B, { zeroCopyThreshold }));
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
    test.for(['on RDMA', 'with RoCE blocked', 'with the link down'])(
      '%s',
      async (when, { a, b, A, B, network }) => {
        const victim = startProgram(role === 'server' ? a : b);
        const ends = await open(...(role === 'server' ? [victim, B] : [A, victim]));
        const survivor = role === 'server' ? ends.client : ends.server;
        let mend = () => {};
        if (when === 'with RoCE blocked') mend = (await dropRdma(a)).stop;
        if (when === 'with the link down')
          mend = await network.setCable(false).then(() => () => network.setCable(true));
        if (when !== 'on RDMA') {
          await survivor.send(1000);
          await (sdp ? eventually(stateOf(survivor)).toBe('paused') : survivor.moved());
        }
        victim.process.kill('SIGKILL');
        await victim.process.exit();
        await mend();
        // As on TCP, a peer that dies with nothing unread leaves an orderly end.
        const events = expect.toSatisfy(
          (names) => names.includes('error') || (!sdp && names.includes('end')),
        );
        await eventually(() => survivor.state(), sdp ? PROMPTLY : 3 * PROMPTLY).toMatchObject({ events });
      },
    );
  });
});

describe('with default options', { timeout: 240_000 }, () => {
  test('streams go back to RDMA when TCP fails in turn', async ({ a, A, B, network: _ }) => {
    const fleet = await startFleet(A, B);
    const blocked = await dropRdma(a);
    await expectOnTcp(fleet);
    const silenced = await dropTcp(a);
    await blocked.stop();
    await expectMoved(fleet, 'rdma');
    await expectWhole(fleet);
    // A closed socket stays until TCP has delivered its last bytes, or has been silent for a minute.
    await silenced.stop();
    for (const end of [A, B]) await eventually(end.stats, 90_000).toMatchObject({ connections: 0 });
  });

  test("streams go on when a host's only device is deleted", async ({ a, b, network }) => {
    const fleet = await startFleet(...(await startAfresh({ a, b, network }, [])));
    // It returns only when the program has ended.
    a.spawn('rdma link delete rxe0');
    await expectOnTcp(fleet);
    await expectWhole(fleet, expect.any(Array));
  });

  test.for([
    ['left to the kernel', 'none', process.execPath],
    ['with reusePort', 'reusePort', `${cache}/node-22/bin/node`],
  ])("streams stay with their cluster's workers, %s", async ([, policy, node], { a, B, network: _ }) => {
    const port = nextPort();
    await a.spawn([node, 'test/rdma/support/echo-cluster.cjs', port, policy]).next();
    const group = await B.connectInTurn(6, { host: a.address, port, sdp: PATIENT });
    await dropRdma(a);
    for (const state of await group.finish(100_000))
      expect(state).toMatchObject({ transport: 'rdma', received: 100_000, intact: true });
  });

  test("the preload's TLS socket is told of its move", async ({ a, b, port, network: _ }) => {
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
      if (changes.length === 0) await once(socket, 'transportchange');
      send([`${greeting}`, socket.transport, socket.sdpInfo().transport, changes]);
    };
    const start = (host, peer) =>
      host.node(talk, {
        args: [peer, port, PATIENT],
        nodeArgs: ['--require', `${project}/dist/register.js`],
      });
    const server = start(a, '');
    await server.next();
    const ends = [server, start(b, a.address)];
    for (const end of ends) expect(await end.next()).toBe('rdma');
    await Promise.all([a, b].map((host) => dropRdma(host)));
    for (const end of ends) end.send('go');
    for (const end of ends)
      expect(await end.next()).toEqual(['hello', 'tcp', 'tcp', [{ from: 'rdma', to: 'tcp' }]]);
  });
});

test.for(['client', 'server'])(
  'with directDial and a released %s, a stream moves to a second adapter',
  async (role, { a, b, network }) => {
    const env = { SDP_TEST_PACKAGE: await released() };
    const programs = await startAfresh({ a, b, network }, [a, b]);
    const host = role === 'server' ? a : b;
    await host.refresh();
    // The variable would point the release at this build's addon.
    const old = startProgram(host, { env, under: ['env', '-u', 'SDP_NET_PREBUILD'] });
    const { directDial, ...sdp } = MORTAL;
    const own = role === 'server' ? 'client' : 'server';
    const ends = await link(...programs.with(role === 'server' ? 0 : 1, old), {
      sdp,
      [own]: { sdp: { directDial } },
    });
    await network.setCable(false);
    await exchange(ends, 100_000, { moves: ['rdma>rdma'] });
  },
);
