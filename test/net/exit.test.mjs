// A child is one end of a connection, and this process watches what its exit or death looks like.
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { closed, local, readAll, readPattern, serve, sleep } from '../support/index.mjs';
import { onEachTransport } from './transports.mjs';

/** Runs `act(socket, tools, ...args)` in a child once it has connected. The peer here starts paused. */
async function withChild(transport, act, { args = [], env, sdp } = {}) {
  const { server, port } = await serve(undefined, { pauseOnConnect: true, allowHalfOpen: true, sdp });
  const child = local.node(
    ({ net, require, send }, port, source, args) => {
      const { pattern } = require('./test/support/data.cjs');
      const socket = net.connect(port, '127.0.0.1', () =>
        new Function(`return ${source}`)()(socket, { net, bytes: pattern, send }, ...args),
      );
    },
    { args: [port, String(act), args], env: { SDP_TRANSPORTS: transport, ...env } },
  );
  const [peer] = await once(server, 'connection');
  expect(peer.transport).toBe(transport);
  return { child, peer };
}

// A new connection has credit for far less, so most of it is still in the child when that exits.
const ACCEPTED = 48_000;
const PATIENT = { args: [ACCEPTED], env: { SDP_EXIT_LINGER: '20000' } };

const EXITS = {
  'process.exit()': (socket, { bytes }, size) => {
    socket.write(bytes(size));
    process.exit();
  },
  'process.exit() after a burst of small writes': (socket, { bytes }, size) => {
    for (let at = 0; at < size; at += 1000) socket.write(bytes(1000, at));
    process.exit();
  },
  'running out of work': (socket, { bytes }, size) => socket.unref().write(bytes(size)),
  'an uncaught exception': (socket, { bytes }, size) => {
    for (let at = 0; at < size; at += 1000) socket.write(bytes(1000, at));
    throw new Error('thrown on purpose');
  },
  "writing in an 'exit' handler": (socket, { bytes }, size) => {
    process.on('exit', () => {
      for (let at = 0; at < size; at += 1000) socket.write(bytes(1000, at));
    });
    socket.unref();
  },
};

onEachTransport((transport) => {
  test.each(Object.keys(EXITS))('what was accepted arrives, with an orderly end, after %s', async (name) => {
    const { child, peer } = await withChild(transport, EXITS[name], PATIENT);
    expect(await readPattern(peer)).toBe(ACCEPTED);
    expect((await child.exit()).status).toBe(name === 'an uncaught exception' ? 1 : 0);
  });

  test("an answer arrives when the process exits inside a 'data' handler", async () => {
    const answer = (socket, { bytes }, size) =>
      socket.on('data', () => {
        socket.write(bytes(size));
        process.exit(7);
      });
    const { child, peer } = await withChild(transport, answer, PATIENT);
    peer.write('?');
    expect([await readPattern(peer), (await child.exit()).status]).toEqual([ACCEPTED, 7]);
  });

  test("nothing is lost by exiting at 'finish'", async () => {
    const { peer } = await withChild(transport, (socket, { bytes }) => socket.end(bytes(6e6), process.exit), {
      env: { SDP_EXIT_LINGER: '0' },
    });
    expect(await readPattern(peer)).toBe(6e6);
  });

  test('a lone write leaves while the program blocks, and death by a signal is then an orderly end', async () => {
    const { child, peer } = await withChild(transport, (socket) => {
      socket.write('at once');
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60_000);
    });
    expect(String(await once(peer.resume(), 'data'))).toBe('at once');
    child.kill('SIGKILL');
    expect(await readAll(peer)).toHaveLength(0);
  });

  test.each(['exit', 'kill'])('%s with bytes unread is a reset', async (how) => {
    const { child, peer } = await withChild(transport, (socket, { send }) => {
      socket.pause();
      process.on('SIGTERM', () => process.exit());
      setTimeout(() => {}, 60_000);
      send();
    });
    await child.next();
    peer.write('never read');
    await sleep(10);
    child.kill(how === 'exit' ? 'SIGTERM' : 'SIGKILL');
    expect(await closed(peer.resume())).toMatchObject({ code: 'ECONNRESET', syscall: 'read' });
  });
});

const fillAndExit = (socket, { bytes, send }) => {
  socket.write(bytes(2 ** 24));
  setTimeout(() => {
    send(Date.now());
    process.exit();
  }, 50);
};

test('exit with a write unfinished is a reset', async () => {
  const { child, peer } = await withChild('shm', fillAndExit, { env: { SDP_EXIT_LINGER: '0' } });
  await child.exit();
  await expect(readPattern(peer)).rejects.toMatchObject({ code: 'ECONNRESET' });
});

test('a stalled reader holds an exit up for exitLinger, and then sees a reset', async () => {
  const writeAndExit = (socket, { bytes, send }, size) => {
    socket.write(bytes(size));
    send([socket.writableLength, Date.now()]);
    process.exit();
  };
  const { child, peer } = await withChild('shm', writeAndExit, {
    args: [ACCEPTED],
    env: { SDP_EXIT_LINGER: '300' },
    sdp: { recvWindow: 1, rcvbufScale: 1 },
  });
  const [notAccepted, exitingAt] = await child.next();
  await child.exit();
  expect(notAccepted).toBe(0);
  expect(Date.now() - exitingAt).toBeGreaterThan(290);
  await expect(readPattern(peer)).rejects.toMatchObject({ code: 'ECONNRESET' });
});
