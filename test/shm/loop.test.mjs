import { expect, test } from 'vitest';
import {
  connect,
  drive,
  echoed,
  echoProcess,
  host,
  local,
  MiB,
  patient,
  shmOnly,
  times,
  until,
} from './common.mjs';

test('a process with idle connections uses no CPU, in any thread of ours', async () => {
  const { server, port } = await echoProcess();
  await Promise.all(times(200, async () => echoed(await connect(port, { sdp: patient }), 'x')));
  const { cpu, wakeUps, background } = await server.run(
    async ({ activityDuring, backgroundThreads, threadMilliseconds }) => {
      const [thread] = backgroundThreads();
      const before = threadMilliseconds(thread);
      return { ...(await activityDuring(1000)), background: threadMilliseconds(thread) - before };
    },
  );
  expect(cpu).toBeLessThan(25);
  expect(background).toBeLessThan(5);
  expect(wakeUps).toBeLessThan(25);
});

// Under systemd or in a container, standard input is /dev/null, which is always readable.
test('the background thread sleeps through light traffic when standard input is /dev/null', async () => {
  const { port } = await echoProcess();
  async function sendSlowly({ net, require }, target) {
    const { backgroundThreads, threadMilliseconds } = require('./test/support/resources.cjs');
    const { sleep } = require('./test/support/wait.cjs');
    const socket = net.connect(target).resume();
    await require('node:events').once(socket, 'connect');
    for (let i = 0; i < 200; i++) {
      socket.write('x');
      await sleep(2);
    }
    const { transport } = socket;
    const [milliseconds] = backgroundThreads().map((task) => threadMilliseconds(task));
    socket.destroy();
    return { transport, milliseconds };
  }
  const under = ['sh', '-c', 'exec "$@" </dev/null', 'sh'];
  const child = local.node(sendSlowly, { under, args: [{ host, port, sdp: shmOnly }] });
  const { transport, milliseconds } = await child.result();
  expect(transport).toBe('shm');
  expect(milliseconds).toBeLessThan(50);
});

/** The most reads of the flood that came, in twenty tries, between starting each kind of thing and hearing of it. */
async function readsWhileWaiting({ connect, kept, once, sleep }, target) {
  const echoOver = async (transport) => {
    const socket = await connect({ ...target, noDelay: true, sdp: { transports: [transport] } });
    return () => {
      socket.write('x');
      return once(socket, 'data');
    };
  };
  const starts = {
    timer: () => sleep(1),
    signal() {
      const signalled = once(process, 'SIGUSR2');
      process.kill(process.pid, 'SIGUSR2');
      return signalled;
    },
    shm: await echoOver('shm'),
    tcp: await echoOver('tcp'),
  };
  let reads = 0;
  kept.flooded.on('data', () => reads++);
  const most = {};
  for (const [what, start] of Object.entries(starts)) {
    for (let i = 0; i < 20; i++) {
      await once(kept.flooded, 'data');
      const before = reads;
      await start();
      most[what] = Math.max(most[what] ?? 0, reads - before);
    }
  }
  return most;
}

test.each([64, MiB])('a flood of %i-byte writes starves no timer, signal or other socket', async (size) => {
  const [server, flooder] = [drive(), drive()];
  const port = await server.run(({ serve, kept }) =>
    serve((socket) => {
      kept.flooded ??= socket;
      // Slower than the writer, so that there is always more to read.
      socket
        .on('error', () => {})
        .on('data', (data) => {
          if (data.length === 1 && data[0] !== 0) socket.write(data);
          else for (const end = performance.now() + 0.2; performance.now() < end; );
        });
    }),
  );
  await flooder.run(
    async ({ connect }, options, size) => {
      const socket = await connect(options);
      const chunk = Buffer.alloc(size);
      // A write that completes at once never asks for a pause, so the batches are bounded.
      const flood = () => {
        for (let i = 0; i < 4096; i++) if (!socket.write(chunk)) return socket.once('drain', flood);
        setImmediate(flood);
      };
      flood();
    },
    { host, port, sdp: shmOnly },
    size,
  );
  const received = () => server.run(({ kept }) => kept.flooded?.bytesRead);
  await until(async () => (await received()) > 2 * MiB);

  // Counted in reads, which a loaded machine does not make more. libuv allows a socket 32 in a turn, and an echo
  // takes the rest of one turn and two more.
  const waits = await server.run(readsWhileWaiting, { host, port });
  expect(Object.keys(waits)).toEqual(['timer', 'signal', 'shm', 'tcp']);
  for (const [what, reads] of Object.entries(waits)) expect(reads, what).toBeLessThanOrEqual(3 * 32);

  await flooder.run(async ({ kept, sleep }) => {
    kept.signalled = new Promise((resolve) => process.once('SIGUSR2', resolve));
    for (let i = 0; i < 20; i++) await sleep(1);
  });
  flooder.kill('SIGUSR2');
  expect(await flooder.run(({ kept }) => kept.signalled)).toBe('SIGUSR2');
  for (const transport of ['shm', 'tcp'])
    expect(await echoed(await connect(port, {}, transport), 'x')).toBe('x');
  const soFar = await received();
  await until(async () => (await received()) > soFar);
});
