// What takes emulated hosts too long for the suite: `npx vitest run --mode slow`.
import { describe } from 'vitest';
import * as deaths from '../support/scenarios/deaths.mjs';
import { actAfterSilence } from '../support/scenarios/silence.mjs';
import * as volume from '../support/scenarios/volume.mjs';
import { CM, DIRECT, dropRdma, expect, MiB, meter, test } from './support/index.mjs';

const GiB = 1024 * MiB;
const on = (a, b, env) => ({ transport: 'rdma', a, b, env, slow: true });

describe.for(['server', 'client'])('the %s is killed', (victim) => {
  test('when idle', ({ a, b }) => deaths.killedWhenIdle(on(a, b), victim));
  test('in mid-resize', ({ a, b }) => deaths.killedWhileResizing(on(a, b), victim));
  test.for(['write', 'read'])('in mid-%s', (stage, { a, b }) =>
    deaths.killedWhileReceiving(on(a, b), victim, stage),
  );
});

test('after a quiet minute, no last write is lost', ({ a, b }) => actAfterSilence(on(a, b)));

test('both ends write 100 grown windows at once', ({ a, b }) => volume.bothEndsWrite(on(a, b), 100 * MiB));

test('500 connections at once take about ten times the memory that 50 do', async ({ a, b }) => {
  const setting = on(a, b, { SDP_CM_RESPONSE_TIMEOUT: '24', SDP_CM_ACCEPT_TIMEOUT: '24' });
  const few = await volume.manyAtOnce(setting, 50);
  const many = await volume.manyAtOnce(setting, 500);
  expect(many.bytes / few.bytes).toBeLessThan(12);
});

test("a direct dial outlasts the kernel's own patience", async ({ a, A, B, port, network: _ }) => {
  await dropRdma(a, CM.request);
  const risen = await meter(B);
  // 137 s, where the kernel gives up after about 74.
  const sdp = { ...DIRECT, cmResponseTimeout: 25, maxCmRetries: 0 };
  const { error, took } = await (await B.connect({ host: A.address, port, sdp })).closed();
  expect(error).toMatchObject({ code: 'ETIMEDOUT', fallbackReason: { code: 'SDP_TIMEOUT' } });
  expect(took).toBeGreaterThan(137_000);
  expect((await risen()).connectRetries).toBe(1);
});

test.for([
  ['copied', 0],
  ['lent', MiB],
])('one write holds 1 GiB, %s', ([, threshold], { a, b }) =>
  volume.longStream(on(a, b, { SDP_ZERO_COPY_THRESHOLD: `${threshold}` }), GiB, GiB),
);

test('more than 4 GiB cross one connection', ({ a, b }) =>
  volume.longStream(on(a, b), 4 * GiB + 5 * MiB + 1, MiB));
