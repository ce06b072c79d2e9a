// A child is one end of a connection, and this process watches what its exit or death looks like.
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { closed, local, readAll, readPattern, serve, sleep, until } from '../support/index.mjs';
import { onEachTransport, PATIENT } from './transports.mjs';

/** Runs `act(socket, tools, ...args)` in a child once it has connected. The peer here starts paused. */
async function withChild(transport, act, ...args) {
  const { server, port } = await serve(undefined, { pauseOnConnect: true, allowHalfOpen: true });
  const child = local.node(
    ({ net, require, send }, port, source, args) => {
      const { pattern } = require('./test/support/data.cjs');
      const socket = net.connect(port, '127.0.0.1', () =>
        new Function(`return ${source}`)()(socket, { net, bytes: pattern, send }, ...args),
      );
    },
    { args: [port, String(act), args], env: transport === 'tcp' ? { SDP_TRANSPORTS: 'tcp' } : PATIENT },
  );
  const [peer] = await once(server, 'connection');
  expect(peer.transport).toBe(transport);
  return { child, peer };
}

// A new connection has credit for far less, so small writes begin on SDP and then overflow.
const ACCEPTED = 48_000;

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
    const { child, peer } = await withChild(transport, EXITS[name], ACCEPTED);
    expect(await readPattern(peer)).toBe(ACCEPTED);
    expect((await child.exit()).status).toBe(name === 'an uncaught exception' ? 1 : 0);
  });

  test("an answer arrives when the process exits inside a 'data' handler", async () => {
    const answer = (socket, { bytes }, size) =>
      socket.on('data', () => {
        socket.write(bytes(size));
        process.exit(7);
      });
    const { child, peer } = await withChild(transport, answer, ACCEPTED);
    peer.write('?');
    expect([await readPattern(peer), (await child.exit()).status]).toEqual([ACCEPTED, 7]);
  });

  test("nothing is lost by exiting at 'finish'", async () => {
    const { peer } = await withChild(transport, (socket, { bytes }) => socket.end(bytes(6e6), process.exit));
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

  test('exit with a write unfinished is an orderly end, after the part that was taken', async () => {
    const { child, peer } = await withChild(transport, (socket, { bytes, send }) => {
      socket.write(bytes(2 ** 25));
      send(2 ** 25 - socket._handle.writeQueueSize);
      process.exit();
    });
    const taken = await child.next();
    await child.exit();
    expect(await readPattern(peer)).toBe(taken);
  });

  test('a write fails with EPIPE once the end of a killed peer has been read', async () => {
    const { child, peer } = await withChild(transport, (_, { send }) => send());
    await child.next();
    child.kill('SIGKILL');
    await readAll(peer);
    const failure = closed(peer);
    await until(() => peer.destroyed || void peer.write('anyone there?'));
    expect(await failure).toMatchObject({ code: 'EPIPE', syscall: 'write' });
  });
});
