// What tells an operator whether SDP is in use, and keeps it in use.
import { once } from 'node:events';
import plain from 'node:net';
import { expect, test } from 'vitest';
import { listen, local, owned, serve } from '../support/index.mjs';
import { cli, scratch } from './cli.mjs';

test('stat sums connections and bytes, closed ones too, by transport and by reason', async () => {
  const env = { SDP_STAT_DIR: `${scratch()}/stat`, SDP_FALLBACK_DELAY: '20000' };
  const answer = (socket) => socket.on('error', () => {}).once('data', () => socket.write('abc'));
  const ports = [(await serve(answer)).port, (await listen(plain.createServer(answer))).port];
  const talk = async ({ net, send, require }, [sdpPort, plainPort]) => {
    const exchange = async (port) => {
      const socket = net.connect(port, '127.0.0.1');
      socket.write('hello');
      await require('node:events').once(socket, 'data');
      return socket;
    };
    (await exchange(sdpPort)).destroy();
    (await exchange(plainPort)).destroy();
    await exchange(sdpPort);
    send();
  };
  const talkers = [1, 2].map(() => local.node(talk, { args: [ports], env }));
  await Promise.all(talkers.map((talker) => talker.next()));
  const stat = ['stat', ...talkers.map(({ pid }) => pid)];
  const onTcp = { open: 0, connections: 2, bytesRead: 6, bytesWritten: 10 };
  expect((await cli([...stat, '--totals', '--json'], { env })).messages).toEqual([
    {
      processes: 2,
      transports: { shm: { open: 2, connections: 4, bytesRead: 12, bytesWritten: 20 }, tcp: onTcp },
      reasons: { SDP_NO_LISTENER: onTcp },
      movesToRdma: 0,
      movesToTcp: 0,
      resumeTimeouts: 0,
    },
  ]);
  expect((await cli(stat, { env })).stdout).toMatch(
    /^shm +2 +4 +12 B +20 B\ntcp .*\nSDP_NO_LISTENER +0 +2 /m,
  );
});

test.for(['1', ''])(
  'SDP_WARN_ON_FALLBACK=%s warns once for each reason and destination, or never',
  async (value) => {
    const ports = [];
    for (let i = 0; i < 2; i++) ports.push((await listen(plain.createServer((socket) => socket.end()))).port);
    const collect = async ({ net }, ports) => {
      const warnings = [];
      process.on('warning', ({ code, message }) => warnings.push(`${code} ${message.split('. ')[0]}`));
      for (const port of [...ports, ...ports]) await net.connect(port, '127.0.0.1').toArray();
      return warnings;
    };
    const warnings = await local
      .node(collect, { args: [ports], env: { SDP_WARN_ON_FALLBACK: value } })
      .result();
    expect(warnings).toEqual(
      value ? ports.map((port) => `SDP_NO_LISTENER A connection to 127.0.0.1:${port} uses TCP`) : [],
    );
  },
);

test('a server warns of its TCP clients', async () => {
  const { port } = await serve(undefined, { sdp: { warnOnFallback: true } });
  owned(plain.connect(port, '127.0.0.1'));
  expect((await once(process, 'warning'))[0]).toMatchObject({
    code: 'SDP_CLIENT_USED_TCP',
    message: expect.stringContaining(`:${port}`),
  });
});

test.for([
  '--require sdp-net/register',
  '--title "a b" --import=sdp-net/register',
  '-r "./dist/register.js" --no-warnings',
  '--import ./dist/register.mjs',
])('NODE_OPTIONS=%s reaches a child in another folder', async (NODE_OPTIONS) => {
  const inChild = ({ require }, cwd) =>
    require('node:child_process').execFileSync(process.execPath, ['-p', "'transport' in new net.Socket()"], {
      cwd,
      encoding: 'utf8',
    });
  expect(await local.node(inChild, { args: [scratch()], env: { NODE_OPTIONS } }).result()).toBe('true\n');
});
