import { cli, portOf, start } from '../cli/cli.mjs';
import { drive } from '../support/children/driven.mjs';
import { expect, test } from '../support/guests/index.mjs';

// An emulated host can take longer than the default to answer.
const env = { SDP_FALLBACK_DELAY: '30000' };
const checksOf = ({ messages }, name) => messages[0].checks.filter((check) => check.name === name);

test('doctor proves RDMA for an ordinary user, and names too little locked memory', async ({ a, b }) => {
  const doctor = ['doctor', '-t', 'rdma', '--timeout', '60'];
  const [usual, tight] = await Promise.all([
    cli(doctor, { user: true, memlock: 8 << 20 }, a),
    cli([...doctor, '--json'], { user: true, memlock: 0 }, b),
  ]);
  expect(usual.stdout).toMatch(
    new RegExp(`^ok +RDMA device +rxe0 port 1 \\(RoCE\\) is active.* ${a.address}`, 'm'),
  );
  expect(usual.stdout).toMatch(/^ok +locked memory +8 MiB.* about 49\d connections on rxe0/m);
  expect(usual.stdout).toMatch(/^ok +RDMA backlog .* 1024 /m);
  expect(usual).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^ok +rdma +sent.*RDMA to other hosts/ms),
  });
  expect(tight).toMatchObject({ status: 1, messages: [{ transports: ['shm', 'tcp'] }] });
  expect(checksOf(tight, 'locked memory')).toMatchObject([{ status: 'warning' }]);
  expect(checksOf(tight, 'rdma')).toMatchObject([
    { status: 'failed', detail: expect.stringContaining('ulimit -l') },
  ]);
});

test("doctor's advice sets up Soft-RoCE, and it sees a port that is down", async ({ a, b, network }) => {
  await network.endKeptProcesses();
  await Promise.all([network.setCable(false), b.run('rdma link delete rxe0')]);
  const [down, none] = await Promise.all(
    [a, b].map((host) => cli(['doctor', '--json', '-t', 'rdma'], {}, host)),
  );
  expect([none.status, down.status]).toEqual([1, 1]);
  expect(checksOf(down, 'RDMA device')).toMatchObject([
    { status: 'warning', detail: expect.stringContaining('is down') },
  ]);
  const [{ status, fix }] = checksOf(none, 'RDMA device');
  expect(status).toBe('absent');
  await b.run(
    fix
      .filter((line) => line.startsWith('  sudo '))
      .join(' &&')
      .replaceAll('sudo', ''),
  );
  expect(await b.run('rdma link')).toMatch(/rxe0.* ACTIVE .*netdev eth0/);
});

test('doctor --verify passes between hosts', { timeout: 300_000 }, async ({ a, b }) => {
  const options = { user: true, memlock: 8 << 20 };
  const port = await portOf(start(['doctor', '--verify', '--listen', '0'], options, a));
  const args = ['doctor', '--verify', `${a.address}:${port}`, '--time', '0.05', '--timeout', '120'];
  const { status, stdout } = await cli(args, options, b);
  expect(stdout).toMatch(/^client .*rxe0: RoCE.*lock limit: 8 MiB.*^server .*rxe0: RoCE/ms);
  expect(stdout.match(/^ok /gm), stdout).toHaveLength(9);
  expect(stdout).toMatch(/^ +rdma +tcp +rdma is$.*^Passed\.$/ms);
  expect(status).toBe(0);
});

test('bench, doctor, cat and stat work between hosts', async ({ a, b }) => {
  const cat = start(['cat', '--listen', '0'], { env }, b);
  const address = `${a.address}:${await portOf(start(['bench', '--listen', '0'], {}, a))}`;
  const talker = start(['cat', `${b.address}:${await portOf(cat)}`], { env }, a);
  const { stdout } = await cli(['doctor', address, '--timeout', '60'], { env }, b);
  expect(stdout).toContain(`A client of ${address} gets rdma.`);

  talker.end('question');
  await cat.printed(/question/);
  const [stat, bench] = await Promise.all([
    cli(['stat', '--timeout', '30'], {}, a),
    cli(['bench', address, '--time', '0.2', '--json'], {}, b),
  ]);
  expect(stat.stdout).toMatch(new RegExp(`rdma +sentEnd +${a.address}:\\d+ +${b.address}:`));
  expect(bench.messages).toMatchObject([{ results: [{ transport: 'rdma' }, { transport: 'tcp' }] }]);
  cat.end('answer');
  expect(await talker.exit()).toMatchObject({
    status: 0,
    stdout: 'answer',
    stderr: expect.stringContaining('over rdma'),
  });
});

test('capture returns a stream to plain TCP, where survey finds it, and it joins again', async ({ a, b }) => {
  const [server, client] = [drive({ env }, a), drive({ env }, b)];
  const port = await server.run(({ serve }) => serve((socket) => socket.setNoDelay().pipe(socket)));
  const talkUntil = async ({ kept, once, pattern }, transport, least = 0) => {
    const { socket } = kept;
    for (let count = 0; count < least || socket.transport !== transport; count++) {
      const bytes = pattern(100, socket.bytesWritten);
      socket.write(bytes);
      if (!bytes.equals((await once(socket, 'data'))[0])) throw new Error('a wrong echo');
    }
  };
  await client.run(
    async ({ connect, kept }, options) => {
      kept.socket = await connect(options);
    },
    { host: a.address, port, noDelay: true },
  );
  await client.run(talkUntil, 'rdma', 3);
  const capture = start(['capture', server.pid, '--timeout', '60'], {}, a);
  await client.run(talkUntil, 'tcp');
  const sent = async () => Number((await b.run(`ss -Htni dport = :${port}`)).match(/bytes_sent:(\d+)/)[1]);
  const before = await sent();
  await client.run(talkUntil, 'tcp', 50);
  expect(await sent()).toBe(before + 50 * 100);

  await client.run(({ kept }) => {
    kept.timer = setInterval(() => kept.socket.resume().write('x'), 100);
  });
  const [{ hops }] = (await cli(['survey', '--time', '1', '--json'], {}, b)).messages;
  expect(hops).toMatchObject([{ server: { address: a.address, port, isLocal: false }, transport: 'rdma' }]);
  capture.kill('SIGINT');
  await client.run(({ kept, until }) => {
    clearInterval(kept.timer);
    return until(() => kept.socket.bytesRead === kept.socket.bytesWritten);
  });
  await client.run(talkUntil, 'rdma');
  await client.run(talkUntil, 'rdma', 10);
});
