import { describe, expect, test } from 'vitest';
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
  statsOf,
  times,
  until,
} from './common.mjs';

test('idle connections cost no CPU and no descriptors', async () => {
  const { server, port } = await echoProcess();
  const descriptors = () => server.run(({ held }) => held().descriptors);
  await echoed(await connect(port), 'x');
  const before = await descriptors();
  await Promise.all(times(200, async () => echoed(await connect(port), 'x')));
  expect(await descriptors()).toBe(before);
  const { cpu, wakeUps } = await server.run(({ activityDuring }) => activityDuring(400));
  expect(cpu).toBeLessThan(25);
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
      const flood = () => {
        while (socket.write(chunk));
      };
      socket.on('drain', flood);
      setImmediate(flood);
    },
    { host, port, sdp: shmOnly },
    size,
  );
  const received = async () => (await statsOf(server)).bytesReceived;
  await until(async () => (await received()) > 2 * MiB);

  // Counted in reads, which a loaded machine does not make more. libuv allows a TCP socket 32 in a turn.
  const waits = await server.run(readsWhileWaiting, { host, port });
  expect(Object.keys(waits)).toEqual(['timer', 'signal', 'shm', 'tcp']);
  for (const [what, reads] of Object.entries(waits)) expect(reads, what).toBeLessThanOrEqual(64);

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

describe('with its descriptors used up', () => {
  const under = ['prlimit', '--nofile=128'];
  const useUp = ({ kept, require }, spare) => {
    const fs = require('node:fs');
    kept.release?.();
    const taken = [];
    try {
      for (let i = 0; i < 128; i++) taken.push(fs.openSync('/dev/null'));
    } catch {}
    kept.release = (count = taken.length) => taken.splice(0, count).map((fd) => fs.closeSync(fd));
    kept.release(spare);
  };
  const release = ({ kept }) => kept.release();
  const attempt = ({ connect }, options) =>
    connect(options).then(
      (socket) => socket.destroy().fallbackReason?.code ?? socket.transport,
      (error) => error.code,
    );

  test.each([0, 1])('but for %i, a server does not spin, serves its links, and recovers', async (spare) => {
    const newcomer = drive();
    const { server, port } = await echoProcess({ under });
    await echoed(await connect(port), 'x');
    await server.run(useUp, spare);

    const sdp = { ...shmOnly, cmResponseTimeout: 14, maxCmRetries: 0 };
    expect(await newcomer.run(attempt, { host, port, sdp })).toMatch(/ETIMEDOUT|ECONNREFUSED/);
    const cpu = await server.run(async ({ cpuMilliseconds, sleep }) => {
      const before = cpuMilliseconds();
      await sleep(300);
      return cpuMilliseconds() - before;
    });
    expect(cpu).toBeLessThan(50);
    expect(await echoed(await connect(port), 'y')).toBe('y');

    await server.run(release);
    expect(await newcomer.run(attempt, { host, port, sdp: shmOnly })).toBe('shm');
  });

  test('at any point of connecting, a client gets TCP or one clear error, and recovers', async () => {
    const client = drive({ under });
    const { port } = await echoProcess();
    await statsOf(client);
    const outcomes = [];
    // What a failed attempt has opened may stay open for the next, which then gets further.
    for (const spare of [0, 1, 1, 1, 2, 3]) {
      await client.run(useUp, spare);
      outcomes.push(await client.run(attempt, { host, port, sdp: patient }));
    }
    expect([...new Set(outcomes)]).toEqual(['EMFILE', 'SDP_SYSTEM_ERROR', 'shm']);
  });

  test('at any point of listening, a server gets TCP or one clear error, and takes up shm later', async () => {
    const server = drive({ under });
    await server.run(({ net, kept }) => {
      kept.servers = [];
      return net.stats();
    });
    const outcomes = [];
    for (let spare = 0; spare < 8 && !outcomes.at(-1)?.includes('shm'); spare++) {
      await server.run(useUp, spare);
      outcomes.push(
        await server.run(async ({ serve, kept }) => {
          try {
            await serve(undefined, { sdp: { transports: ['shm', 'tcp'] } });
          } catch (error) {
            return error.code;
          }
          kept.servers.push(kept.server);
          return kept.server.transports.join();
        }),
      );
    }
    expect([...new Set(outcomes)]).toEqual(['EMFILE', 'tcp', 'shm,tcp']);
    await server.run(release);
    await server.run(({ kept, until }) =>
      until(() => kept.servers.every(({ transports }) => transports.includes('shm'))),
    );
  });
});
