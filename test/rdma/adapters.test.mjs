// What each family of adapters does differently, as docs/internals/adapters.md lists it.
// slow-adapters.mjs has more.
import { cli } from '../cli/cli.mjs';
import { asAdapter, keepsContract, predictsConnections } from './support/adapters.mjs';
import { complete, expect, KiB, link, MiB, PATIENT, startProgram, test, visit } from './support/index.mjs';

test('the contract holds under every family', { timeout: 600_000 }, ({ a, b, shared, skip }) =>
  keepsContract({ a, b, shared, skip }, "-tce='1000 ends*,whichever call*,with 8 MiB*'"),
);

test.for([
  ['mlx5', 'mana'],
  ['irdma', 'bnxt_re'],
  ['cxgb4', 'hfi1'],
  ['erdma', 'old-kernel'],
])('checked streams cross between %s and %s, while both fork', async (names, { a, b, shared }) => {
  const start = async (host, i) =>
    startProgram(host, { user: true, memlock: 8 * MiB, env: await asAdapter(host, shared, names[i]) });
  const programs = await Promise.all([a, b].map(start));
  const { server, client } = await link(...programs, { sdp: { zeroCopyThreshold: 64 * KiB } });
  // Only on a quiet stream is a write sure to be lent, since one that has stalled overflows to TCP.
  const lent = 150_001;
  for (const end of [server, client]) await end.send(lent, { sizes: [lent] });
  for (const end of [server, client]) await end.received(lent);
  const bytes = 700_000;
  const sizes = [1, 80, 81, 200, 205, 3000, 60_000, 150_001];
  const forkWhileSending = async (end, i) => {
    await end.send(bytes, { sizes, end: true });
    const fork = ({ require }) => `${require('node:child_process').execFileSync('echo', ['child'])}`;
    expect(await programs[i].evaluate(fork)).toBe('child\n');
    expect(await end.closed()).toMatchObject(complete(lent + bytes));
  };
  await Promise.all([server, client].map(forkWhileSending));

  for (const [i, name] of names.entries()) {
    const { sent, verbs } = await programs[i].stats();
    expect({ name, lends: sent.srcAvail > 0, inlines: verbs.inlineSends > 0 }).toEqual({
      name,
      lends: name !== 'old-kernel',
      inlines: name !== 'mana' && name !== 'hfi1',
    });
  }

  const reset = await link(...programs);
  await reset.client.send(50 * MiB);
  await reset.server.received(1);
  await reset.server.call('resetAndDestroy');
  expect((await reset.client.closed()).error.code).toMatch(/^(ECONNRESET|EPIPE)$/);
});

test('with EFA, programs use TCP and doctor says why', async ({ b, A, shared, port }) => {
  const env = await asAdapter(b, shared, 'efa');
  const B = startProgram(b, { env });
  const doctor = cli(['doctor', '--timeout', '60'], { env }, b);
  const why = /rxe0 can't carry SDP: like EFA, it has no reliable connections/;
  const [client] = await visit(B, await A.listen({ port }), { host: A.address, sdp: PATIENT });
  expect(client).toMatchObject({
    transport: 'tcp',
    fallbackReason: { code: 'SDP_NO_DEVICE', message: expect.stringMatching(why) },
  });
  expect(await B.devices()).toEqual([]);
  expect((await (await B.listen({ port })).state()).transports).toEqual(['shm', 'tcp']);
  expect(await doctor).toMatchObject({ status: 0, stdout: expect.stringMatching(why) });
});

test('doctor predicts how many connections the lock limit allows', ({ b, A, shared }) =>
  predictsConnections({ host: b, peer: A, shared }, 'mlx5'));
