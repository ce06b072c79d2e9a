import { expect, test } from 'vitest';
import { connect, drive, pattern, readPattern } from '../support/index.mjs';

test('under a limit on its address space, a server echoes 2 MB on each of 200 connections', async () => {
  // Enough for Node, however much this version reserves, and far less than the bytes that are offered at once.
  const reserved = await drive().run(({ require }) =>
    Number(
      require('node:fs')
        .readFileSync('/proc/self/status', 'utf8')
        .match(/VmSize:\s*(\d+)/)[1],
    ),
  );
  const server = drive({ under: ['prlimit', `--as=${(reserved + 400_000) * 1024}`] });
  const port = await server.run(({ serve }) => serve((socket) => socket.pipe(socket)));
  expect(await server.run(({ net }) => net.configure().memoryLimit)).toBeLessThan(256 << 20);

  const sockets = await Promise.all(Array.from({ length: 200 }, () => connect(port)));
  const message = pattern(2_000_000);
  const echoes = await Promise.all(sockets.map((socket) => readPattern(socket.end(message))));
  expect(new Set(echoes)).toEqual(new Set([message.length]));
});
