// What two processes hold for the connections between them, and that it all comes back.
import { expect, test } from 'vitest';
import { drive, echoProcess, host, MiB, patient, statsOf } from './common.mjs';

const held = (end) => end.run(({ held }) => held());

/** Opens `count` connections, and has each echo a text of its own while all are open. */
async function open({ connect, kept, once }, options, count) {
  kept.sockets = [];
  while (kept.sockets.length < count) {
    const length = Math.min(50, count - kept.sockets.length);
    kept.sockets.push(...(await Promise.all(Array.from({ length }, () => connect(options)))));
  }
  const answers = kept.sockets.map(async (socket, index) => {
    socket.on('error', () => {}).write(String(index));
    return String(await once(socket, 'data')) === String(index) && socket.transport === 'shm';
  });
  return (await Promise.all(answers)).filter(Boolean).length;
}

const closeAll = ({ kept }) => {
  for (const socket of kept.sockets) socket.destroy();
};

/** Resolves to what each end holds once it has no connection and no link. */
const atRest = (...ends) =>
  Promise.all(
    ends.map((end) =>
      end.run(async ({ held, until }) => {
        await until(() => held().connections + held().mappings + held().bufferBytes === 0);
        return held();
      }),
    ),
  );

test('1,100 connections take three links, and one descriptor each, and all of it comes back', async () => {
  const client = drive();
  const { server, port } = await echoProcess();
  const options = { host, port, sdp: patient };
  // The first connection opens what a process keeps for good.
  await client.run(open, options, 1);
  await client.run(closeAll);
  const before = await atRest(server, client);

  expect(await client.run(open, options, 1100)).toBe(1100);
  for (const [index, end] of [server, client].entries()) {
    // The links take 256, 512 and 1,024 of them. Each has two descriptors, and a segment of each side.
    const descriptors = before[index].descriptors + 1100 + 3 * 2;
    expect(await held(end)).toMatchObject({ connections: 1100, descriptors, mappings: 3 * 2 });
    expect(await statsOf(end)).toMatchObject({ overflowBytes: 0, fallbacks: {} });
  }

  // Each ring goes round several times, with short messages and long ones.
  const wrong = await client.run(async ({ kept, once }) => {
    let wrong = 0;
    for (let round = 0; round < 8; round++) {
      const echoes = kept.sockets.map(async (socket, index) => {
        const text = `${round}:${index},`.repeat(round % 2 ? 1 : 20);
        socket.write(text);
        if (String(await once(socket, 'data')) !== text) wrong++;
      });
      await Promise.all(echoes);
    }
    return wrong;
  });
  expect(wrong).toBe(0);
  for (const end of [server, client]) expect(await statsOf(end)).toMatchObject({ overflowBytes: 0 });

  await client.run(async ({ kept, closed, pattern, until }, size) => {
    const finishes = [
      (socket) => socket.end(),
      (socket) => socket.destroy(),
      (socket) => socket.resetAndDestroy(),
    ];
    const grown = kept.sockets.filter((_, index) => index % 200 === 0);
    for (const socket of grown) socket.write(pattern(size));
    await until(() => grown.every((socket) => socket.bytesRead > size / 2));
    await Promise.all(kept.sockets.map((socket, index) => closed(finishes[index % 3](socket))));
  }, 8 * MiB);
  expect(await atRest(server, client)).toEqual(before);
  expect(await client.run(open, options, 1)).toBe(1);
});

test("a killed peer's link comes back", async () => {
  const client = drive();
  const { server, port } = await echoProcess();
  await client.run(open, { host, port, sdp: patient }, 10);
  const { descriptors } = await held(server);
  client.kill('SIGKILL');
  expect(await atRest(server)).toMatchObject([{ descriptors: descriptors - 10 - 2, largeSockets: 0 }]);
});

test('an offer that nobody answers goes with its socket', async () => {
  const client = drive();
  const { server, port } = await echoProcess();
  await server.freeze();
  const counts = await client.run(
    async ({ connect, closed, held }, options) => {
      const counts = [];
      for (let i = 0; i < 20; i++) {
        await closed((await connect(options)).destroy());
        counts.push(held().descriptors);
      }
      return counts;
    },
    { host, port },
  );
  expect(new Set(counts).size).toBe(1);
});

test('a server that closes gives back its announcement', async () => {
  const counts = await drive().run(async ({ serve, kept, once, held }) => {
    const counts = [];
    for (let i = 0; i < 5; i++) {
      await serve();
      await once(kept.server.close(), 'close');
      counts.push(held().descriptors);
    }
    return counts;
  });
  expect(new Set(counts.slice(1)).size).toBe(1);
});
