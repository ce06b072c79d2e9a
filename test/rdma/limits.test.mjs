// Little lockable memory, no descriptors, and many connections.
import {
  complete,
  ECHO,
  eventually,
  exchange,
  expect,
  KiB,
  link,
  MiB,
  outcome,
  PATIENT,
  RDMA,
  startProgram,
  tally,
  test,
  visit,
} from './support/index.mjs';

const sdp = { ...RDMA, cmResponseTimeout: 24, cmAcceptTimeout: 24 };

test('an ordinary user with 8 MiB of lockable memory holds 300 connections, and streams beside them', {
  timeout: 300_000,
}, async ({ a, b, port }) => {
  const [A, B] = [a, b].map((host) => startProgram(host, { user: true, memlock: 8 * MiB }));
  await A.listen({ port, sdp, behaviour: ECHO });
  const group = await B.connectMany(300, { host: A.address, port, sdp });
  expect(tally(await group.ready(), outcome)).toEqual({ rdma: 300 });

  await exchange(await link(A, B), 300_000);
  expect(await group.finish(100)).toMatchObject(Array(300).fill(complete(100)));
});

test('with 64 KiB of lockable memory a few connections work, and the rest fall back with the amounts', async ({
  b,
  A,
  port,
}) => {
  const B = startProgram(b, { user: true, memlock: 64 * KiB });
  // These writes can't be registered, so they are copied.
  await exchange(await link(A, B, { sdp: { zeroCopyThreshold: 32 * KiB } }), 300_000);
  expect((await B.stats()).sent.srcAvail).toBe(0);

  await A.listen({ port, behaviour: ECHO });
  const group = await B.connectMany(8, { host: A.address, port, sdp: PATIENT });
  const states = await group.ready();
  expect(Object.keys(tally(states, outcome)).sort()).toEqual(['SDP_LOCKED_MEMORY', 'rdma']);
  const { message } = states.find(({ transport }) => transport === 'tcp').fallbackReason;
  expect(message).toMatch(
    /RLIMIT_MEMLOCK is 64 KiB, buffers hold \d+ KiB, and up to \d+ KiB more.*ulimit -l/,
  );
  const { error } = await (await B.connect({ host: A.address, port, sdp: RDMA })).closed();
  expect(error).toMatchObject({ code: 'ENOMEM', fallbackReason: { code: 'SDP_LOCKED_MEMORY' } });

  const [turnedAway] = await visit(A, await B.listen({ port: 0 }), { host: B.address, sdp: PATIENT });
  expect(turnedAway.fallbackReason.message).toMatch(/lockable memory.*at the server/);
  expect(await group.finish(20_000)).toMatchObject(Array(8).fill(complete(20_000)));
});

test('with descriptors used up a connect fails clearly or falls back, and RDMA works once they are free', async ({
  b,
  A,
  port,
}) => {
  const B = startProgram(b);
  await Promise.all([A.listen({ port, behaviour: ECHO }), B.stats()]);
  await b.run(`prlimit --pid ${B.process.pid} --nofile=64`);
  const states = await B.evaluate(
    async ({ require, program }, options) => {
      const fs = require('node:fs');
      const held = [];
      try {
        for (;;) held.push(fs.openSync('/dev/null'));
      } catch {}
      const states = [];
      for (let free = 0; free < 12; free++) {
        const end = program.connect(options);
        end.send(100, { end: true });
        states.push(await end.closed());
        fs.closeSync(held.pop());
      }
      for (const fd of held) fs.closeSync(fd);
      return states;
    },
    { host: A.address, port, sdp: PATIENT },
  );

  expect(states[0].error.code).toBe('EMFILE');
  for (const state of states) {
    expect(
      ['EMFILE', 'SDP_OUT_OF_FILES', 'SDP_SYSTEM_ERROR', 'rdma'],
      state.fallbackReason?.message,
    ).toContain(outcome(state));
    if (!state.error) expect(state).toMatchObject(complete(100));
  }
  await exchange(await link(A, B), 5000);
});

test('after 1,000 connections, a third of them aborted, all is given back', { timeout: 300_000 }, async ({
  a,
  b,
  A,
  B,
  port,
}) => {
  const listener = await A.listen({ port, sdp, behaviour: ECHO });
  async function churn(count) {
    const states = await (await B.connectMany(count, { host: A.address, port, sdp })).finish(100, 3);
    for (const [i, state] of states.entries()) {
      expect(state).toMatchObject({ transport: 'rdma', ...(i % 3 === 2 ? {} : complete(100)) });
    }
  }
  async function atRest() {
    for (const program of [A, B])
      await eventually(program.resources).toMatchObject({
        connections: 0,
        registeredBytes: 0,
        deviceMappings: 0,
      });
    const inKernel = await Promise.all([a, b].map((host) => host.run('rdma resource show')));
    return { inKernel, programs: [await A.resources(), await B.resources()] };
  }

  await churn(1);
  const { inKernel, programs } = await atRest();
  for (let i = 0; i < 20; i++) await churn(50);
  // The programs outlive a test, so descriptors that an earlier one left idle may close meanwhile.
  const atMost = (limit) => expect.toSatisfy((count) => count <= limit);
  expect(await atRest()).toEqual({
    inKernel,
    programs: programs.map((before) => ({ ...before, descriptors: atMost(before.descriptors) })),
  });
  expect(tally(await listener.ends(), ({ error }) => error?.code ?? 'clean')).toEqual({
    clean: 681,
    ECONNRESET: 320,
  });
});
