import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { show } from '../../dist/cli/compare/report.js';
import { compare } from '../../dist/cli/compare/statistics.js';
import { cli, scratch, start } from './cli.mjs';

const node = process.execPath;
const env = { SDP_FALLBACK_DELAY: '20000' };

const isRunning = (pid) =>
  existsSync(`/proc/${pid}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'latin1'));

test('alternates, and counts each connection of a load once, under its transport', async () => {
  const plain = createServer((socket) => socket.end('plain'));
  await new Promise((resolve) => plain.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => plain.close());
  const load = `
    const server = net.createServer((socket) => socket.end('x'.repeat(1000))).listen(0, '127.0.0.1', async () => {
      const socket = net.connect(server.address().port, '127.0.0.1');
      await socket.toArray();
      await net.connect(${plain.address().port}, '127.0.0.1').toArray();
      console.log('load on', socket.transport ?? 'net');
      server.close();
    });`;
  const { status, messages, stderr } = await cli(['compare', '-n', '2', '--json', '--', node, '-e', load], {
    env,
  });
  expect(status).toBe(0);
  expect(stderr.match(/(?<=^load on ).*/gm)).toEqual(['shm', 'net', 'shm', 'net', 'shm']);
  const timed = { values: [expect.any(Number), expect.any(Number)] };
  expect(messages).toMatchObject([
    {
      runs: 2,
      time: { without: timed, with: timed },
      cpu: { without: timed, with: timed },
      transports: {
        shm: { connections: 1, bytesRead: 1000, bytesWritten: 0 },
        tcp: { connections: 1, bytesRead: 5, bytesWritten: 0 },
      },
      reasons: {
        SDP_NO_LISTENER: {
          destinations: { [`127.0.0.1:${plain.address().port}`]: { connections: 1, bytesRead: 5 } },
        },
      },
    },
  ]);
});

test('counts the CPU and connections of a server that is left running, and ends it', async () => {
  const cwd = scratch();
  writeFileSync(
    `${cwd}/server.cjs`,
    `const fs = require('fs'), net = require('net');
    fs.appendFileSync('pids', process.pid + '\\n');
    const cpu = () => process.cpuUsage().user + process.cpuUsage().system;
    while (cpu() < 250_000);
    const server = net.createServer((socket) => socket.end()).listen(0, '127.0.0.1', async () => {
      await net.connect(server.address().port, '127.0.0.1').toArray();
      // After the next write of its totals, however slow the machine.
      setTimeout(() => console.log('ready'), 60);
    });
    setTimeout(process.exit, 25_000);`,
  );
  const script = `("${node}" server.cjs &) | read ready`;
  const { messages } = await cli(['compare', '-n', '2', '--json', 'sh', '-c', script], { cwd, env });
  const [{ cpu, transports }] = messages;
  expect(Math.min(...cpu.without.values, ...cpu.with.values)).toBeGreaterThan(0.2);
  expect(transports).toMatchObject({ shm: { connections: 1 } });
  const pids = readFileSync(`${cwd}/pids`, 'utf8').trim().split('\n');
  expect(pids.map(isRunning)).toEqual(Array(5).fill(false));
});

test('holds a program that loads sdp-net itself to TCP, and says when nothing connected', async () => {
  const command = ['sh', '-c', 'echo "on $SDP_DISABLE$SDP_TRANSPORTS" "$@"', 'sh', '--help'];
  const { stdout, stderr } = await cli(['compare', '-n', '2', '-t', 'shm', ...command]);
  expect(stderr.match(/(?<=^on )\w+(?= --help)/gm)).toEqual(['shm', '1', 'shm', '1', 'shm']);
  expect(stdout).toContain('No process of the command made or accepted a connection');
});

test.for([
  [['sh', '-c', 'test -z "$SDP_DISABLE" || exit 7'], /without sdp-net\n.*ended with status 7/],
  [['sh', '-c', 'kill -9 $$'], /ended with SIGKILL/],
  [['/no/such/command'], /command not found/],
])('stops, with no figures, when %j fails', async ([command, message]) => {
  expect(await cli(['compare', '--', ...command])).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringMatching(message),
  });
});

test('an interruption ends the command and all that it started', async () => {
  const comparing = start(['compare', '--', 'sh', '-c', 'sleep 25 & echo "started $!."; wait']);
  const [, pid] = await comparing.printed(/started (\d+)\./);
  comparing.kill('SIGINT');
  expect(await comparing.exit()).toMatchObject({ status: 1, stderr: expect.stringContaining('Interrupted') });
  expect(isRunning(pid)).toBe(false);
});

test("the margin is Welch's 95% interval", () => {
  // Both variances are 2.5, so the standard error is 1, with 8 degrees of freedom.
  const base = [11, 12, 13, 14, 15];
  const shifted = (by) =>
    compare(
      base,
      base.map((value) => value + by),
      0,
    );
  expect(shifted(0).margin).toBeCloseTo(2.306);
  expect([-2.4, -2.2, 2.2, 2.4].map((by) => shifted(by).verdict)).toEqual(['less', 'noise', 'noise', 'more']);
  // With one side steady, only 4 are left.
  expect(compare(base, Array(5).fill(9), 0).margin).toBeCloseTo(2.776 * Math.sqrt(0.5));
  expect(compare([0.1, 0.1], [0.11, 0.11], 0.02)).toMatchObject({ margin: 0.02, verdict: 'noise' });
});

function printed(result) {
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  const timings = {
    runs: 3,
    time: compare([9.9, 10, 10.1], [7.9, 8, 8.1], 0),
    cpu: compare([4, 5, 6], [5, 6, 7], 0),
  };
  show({ ...timings, ...result });
  const text = write.mock.calls.join('');
  write.mockRestore();
  return text;
}

const tally = (connections, bytes = 0) => ({ connections, bytesRead: bytes, bytesWritten: bytes });

test('prints spreads, shares, the top reasons and a plain verdict', () => {
  const text = printed({
    transports: { shm: tally(30, 4608), tcp: tally(10, 512) },
    reasons: {
      SDP_TIMEOUT: { destinations: { '127.0.0.1:80': tally(2, 100), '[::1]:80': tally(5, 12) } },
      SDP_OF_A_LATER_VERSION: { destinations: { '127.0.0.1:6379': tally(3, 400) } },
    },
  });
  expect(text.replace(/ +/g, ' ').split('\n')).toEqual([
    '3 RUNS EACH WITHOUT WITH SDP-NET CHANGE',
    'time 10 s ± 0.10 8 s ± 0.10 -20% ± 2.3%',
    'CPU 5 s ± 1.00 6 s ± 1.00 +20% ± 45.3%',
    '',
    'TRANSPORT CONNECTIONS SHARE BYTES SHARE',
    'shm 30 75% 9 KiB 90%',
    'tcp 10 25% 1 KiB 10%',
    '',
    'WHY TCP DESTINATION CONNECTIONS BYTES',
    'SDP_OF_A_LATER_VERSION 127.0.0.1:6379 3 800 B',
    'SDP_TIMEOUT 127.0.0.1:80 2 200 B',
    'SDP_TIMEOUT [::1]:80 5 24 B',
    '',
    expect.stringMatching(/^SDP_TIMEOUT: The SDP attempt got no answer in time/),
    '',
    'With sdp-net it took 20% less time. The difference in CPU is within the noise.',
    '',
  ]);
});

test('says when no connection used SDP', () => {
  expect(printed({ transports: { tcp: tally(1) }, reasons: {} })).toContain('No connection used SDP');
});
