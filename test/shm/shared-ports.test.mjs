// Listeners that a server did not bind for itself alone. The first to listen holds the announced name.
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { connect, drive, echoed, echoProcess, outcomesAt, patient } from './common.mjs';

const activated = (option, port = 0) => ['python3', 'test/shm/activate.py', port, option];
const where = { fd: 20 };

test('an inherited listener joins', async () => {
  const { server, port } = await echoProcess({ under: activated('no option'), where });
  expect(await echoed(await connect(port, { sdp: patient }), 'x')).toBe('x');
  expect(await outcomesAt(server, 1)).toEqual(['shm']);
});

// sock_diag finds its sockets only when it is told the device.
test('one that is tied to a device serves over TCP', async () => {
  const { port } = await echoProcess({ under: activated('device'), where });
  expect(await echoed(await connect(port, { sdp: { transports: patient.transports } }, 'tcp'), 'x')).toBe(
    'x',
  );
});

test.each([
  ['is killed', (server) => server.kill('SIGKILL') ?? server.exit()],
  ['closes', (server) => server.run(({ kept }) => void kept.server.close())],
])('with SO_REUSEPORT each listener joins, also after the first %s', async (_, stop) => {
  const { server: first, port } = await echoProcess({ under: activated('reuse port'), where });
  const { server: second } = await echoProcess({ under: activated('reuse port', port), where });
  // The kernel picks by a hash, so one of them gets none once in 2 ** 39 runs.
  for (let i = 0; i < 40; i++) await echoed(await connect(port, { sdp: patient }), 'x');
  for (const server of [first, second])
    expect(new Set(await outcomesAt(server, 1))).toEqual(new Set(['shm']));

  await stop(first);
  expect(await echoed(await connect(port, { sdp: patient }), 'y')).toBe('y');
});

test('processes on one inherited listener each join, and outlive one another', async () => {
  const supervisor = drive({ under: activated('no option') });
  const start = ({ kept, require, once }, name) => {
    const source = `
      process.stdin.resume().on('end', process.exit);
      const server = require('sdp-net').createServer((socket) => socket.on('error', () => {}).end('${name}'));
      server.listen({ fd: 3 }, () => console.log(server.address().port));`;
    const stdio = ['pipe', 'pipe', 'inherit', 20];
    kept[name] = require('node:child_process').spawn(process.execPath, ['-e', source], { stdio });
    return once(kept[name].stdout, 'data').then(Number);
  };
  const kill = ({ kept, once }, name) => kept[name].kill('SIGKILL') && once(kept[name], 'exit');
  const port = await supervisor.run(start, 'a');
  const ask = async () => String(await once(await connect(port, { sdp: patient }), 'data'));
  for (const [old, next] of ['ab', 'bc']) {
    expect(await ask()).toBe(old);
    await supervisor.run(start, next);
    await supervisor.run(kill, old);
    expect(await ask()).toBe(next);
  }
});
