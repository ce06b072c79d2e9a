// With default options, a write that has completed does not depend on its process.
import {
  dropRdma,
  eventually,
  expect,
  KiB,
  linkByDefault,
  MiB,
  sleep,
  startProgram,
  testWithMoves as test,
} from './support/index.mjs';

const SIZES = [1, 3000, 20 * KiB, 64 * KiB];

/** A process of its own with one stream for each size, whose readers are paused. */
async function startWriter(A, host) {
  const writer = startProgram(host);
  const links = [];
  for (const _ of SIZES)
    links.push(await linkByDefault(A, writer, { server: { behaviour: { paused: true } } }));
  const writeAll = async () => {
    await Promise.all(links.map(({ client }, i) => client.send(SIZES[i])));
    for (const { client } of links) await eventually(client.state).toMatchObject({ pendingWrites: 0 });
  };
  const expectAll = async () => {
    for (const [i, { server }] of links.entries()) {
      await server.call('resume');
      await eventually(server.state).toMatchObject({ received: SIZES[i], intact: true, events: ['end'] });
    }
  };
  return { writer, links, writeAll, expectAll };
}

test('a writer that is killed a moment after its writes, ahead of a paused reader, loses nothing', async ({
  b,
  A,
}) => {
  const { writer, writeAll, expectAll } = await startWriter(A, b);
  await writeAll();
  await sleep(500);
  writer.process.kill('SIGKILL');
  await writer.process.exit();
  await expectAll();
});

test('so does one that has written all that a paused reader has room for', async ({ b, A }) => {
  const writer = startProgram(b);
  const { client, server } = await linkByDefault(A, writer, { server: { behaviour: { paused: true } } });
  await client.send(64 * MiB, { sizes: [16 * KiB] });
  const completed = async () => {
    const { sent, pendingWrites } = await client.state();
    return sent - pendingWrites * 16 * KiB;
  };
  await eventually(async () => (await completed()) === (await sleep(1500).then(completed))).toBe(true);
  const written = await completed();
  writer.process.kill('SIGKILL');
  await writer.process.exit();
  await server.call('resume');
  await eventually(async () => (await server.state()).events).not.toEqual([]);
  expect(await server.state()).toMatchObject({
    intact: true,
    received: expect.toSatisfy((bytes) => bytes >= written),
  });
});

test.for(['RoCE is blocked', 'the link is down'])(
  'a writer that exits while %s loses nothing',
  async (outage, { a, b, A, network }) => {
    const { writer, expectAll } = await startWriter(A, b);
    const mend =
      outage === 'RoCE is blocked'
        ? (await dropRdma(a)).stop
        : await network.setCable(false).then(() => () => network.setCable(true));
    const writeAndExit = ({ require }, sizes) => {
      const ends = [...require('./end.cjs').End.open];
      for (const [i, end] of ends.entries()) end.send(sizes[i]);
      // A write of 64 KiB to an idle stream completes at once.
      process.nextTick(() => process.exit(ends.some((end) => end.socket.writableLength > 0) ? 1 : 0));
    };
    writer.evaluate(writeAndExit, SIZES).catch(() => {});
    expect(await writer.process.exit()).toMatchObject({ status: 0 });
    if (outage === 'the link is down') await mend();
    await expectAll();
  },
);

test('a kill resets a stream that has unread bytes, and ends one that has none, as on TCP', async ({
  b,
  A,
}) => {
  const reader = startProgram(b);
  const paused = { client: { behaviour: { paused: true } } };
  const [behind, caughtUp] = [await linkByDefault(A, reader, paused), await linkByDefault(A, reader, paused)];
  // Node reads the first piece ahead, even when it is paused.
  for (const { server } of [behind, caughtUp]) {
    for (const size of [64 * KiB, 1000]) await server.send(size).then(() => sleep(250));
  }
  await caughtUp.client.call('resume');
  await caughtUp.client.received(64 * KiB + 1000);
  reader.process.kill('SIGKILL');
  expect(await behind.server.closed()).toMatchObject({ error: { code: 'ECONNRESET' } });
  await eventually(caughtUp.server.state).toMatchObject({ events: ['end'] });
});

test('a kill with bytes in flight gives the reader ECONNRESET, and never an end', async ({
  a,
  b,
  A,
  network: _,
}) => {
  const writer = startProgram(b);
  const { server } = await linkByDefault(A, writer);
  await dropRdma(a);
  const writeAndDie = ({ require }) => {
    for (const end of require('./end.cjs').End.open) end.send(1000);
    process.kill(process.pid, 'SIGKILL');
  };
  writer.evaluate(writeAndDie).catch(() => {});
  expect(await server.closed()).toMatchObject({
    received: 0,
    error: { code: 'ECONNRESET' },
    events: ['error', 'close'],
  });
});
