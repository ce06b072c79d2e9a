// What goes on while JavaScript is blocked. Nothing is timed: an end stays blocked until the test has seen the result.
// Each scenario takes what `start` gives, and leaves it fit for the next.
import { expect } from 'vitest';
import { drive } from '../children/driven.mjs';
import { ends } from './ends.mjs';

/** There, a write that is lent to the peer is not one that was accepted. */
export const DIRECT_DIAL = { SDP_DIRECT_DIAL: '1', SDP_ZERO_COPY_THRESHOLD: '0' };

/** Takes `{ transport, a, b, env }`: the server's host and the client's. */
export const start = (setting) => ({ ...setting, ...ends(setting) });

/** Makes a new connection, which is `kept.socket` at both ends. The client checks and counts what it reads. */
async function open({ server, client, host, transport }) {
  const port = await server.run(({ serve, kept }) => {
    kept.socket = undefined;
    return serve((socket) => Object.assign(kept, { socket }));
  });
  await client.run(
    async ({ connect, patternChecker, kept }, options) => {
      kept.check = patternChecker();
      kept.socket = (await connect(options)).on('data', (chunk) => kept.check(chunk));
    },
    { host, port },
  );
  for (const end of [server, client]) {
    expect(await end.run(({ until, kept }) => until(() => kept.socket?.transport))).toBe(transport);
  }
}

const received = (client, size) =>
  client.run(({ until, kept }, size) => until(() => kept.check.bytes === size), size);

/** Runs `act` in `end`, where it must block, and `meanwhile` here. Resolves to the value of `act`. */
async function whileBlocked(end, [act, ...args], meanwhile) {
  const value = end.run(act, ...args);
  value.catch(() => {}); // If `meanwhile` fails, that is the failure to report.
  const release = await end.blocked();
  await meanwhile();
  release();
  return value;
}

function writeAndBlock(tools, { size, piece = size, ending, blocker = 'block' }) {
  const { socket } = tools.kept;
  for (let at = 0; at < size; at += piece) socket.write(tools.pattern(piece, at));
  if (ending) socket[ending]();
  tools[blocker]();
}

const reply = (plan) => async (both) => {
  await open(both);
  await whileBlocked(both.server, [writeAndBlock, plan], async () => {
    await received(both.client, plan.size);
    if (plan.ending === 'destroy')
      await both.client.run(({ until, kept }) => until(() => kept.socket.readableEnded));
  });
};

async function replyFromWorker({ server, client, host, transport }) {
  const port = await server.run(async ({ require, once, kept }) => {
    const source = `const { parentPort } = require('node:worker_threads');
      const server = require(process.cwd()).createServer((socket) => {
        socket.write(require('./test/support/data.cjs').pattern(200000));
        require('./test/support/block.cjs').blockFor(Infinity);
      });
      server.listen(0, () => parentPort.postMessage(server.address().port));`;
    kept.worker = new (require('node:worker_threads').Worker)(source, { eval: true });
    return (await once(kept.worker, 'message'))[0];
  });
  const used = await client.run(
    async ({ connect, patternChecker, until }, options) => {
      const check = patternChecker();
      const socket = (await connect(options)).on('data', check);
      await until(() => check.bytes === 200_000);
      return socket.destroy().transport;
    },
    { host, port },
  );
  expect(used).toBe(transport);
  await server.run(({ kept }) => kept.worker.terminate());
}

async function connectsWhileBlocked({ server, client, host, transport }) {
  const port = await server.run(({ serve }) =>
    serve((socket) => socket.pipe(socket), {}, { port: 0, backlog: 4 }),
  );
  const connectAll = ({ connect, kept }, options) =>
    Promise.all(
      ['a', 'b', 'c', 'd'].map(async (name) => {
        kept[name] = (await connect(options)).end(name);
        return kept[name].transport;
      }),
    );
  await whileBlocked(server, [({ block }) => block()], async () => {
    expect(await client.run(connectAll, { host, port })).toEqual(Array(4).fill(transport));
  });
  const echoes = ({ kept }) =>
    Promise.all([...'abcd'].map(async (name) => String(await kept[name].toArray())));
  expect(await client.run(echoes)).toEqual([...'abcd']);
}

/** These hold on TCP too. */
export const asOnTcp = {
  'a reply of 9 KB arrives': reply({ size: 9000 }),
  'a reply of 200 KB arrives': reply({ size: 200_000 }),
  'a burst of small writes arrives': reply({ size: 20_000, piece: 100 }),
  'a write followed by end() arrives': reply({ size: 48_000, ending: 'end' }),
  'a write followed by destroy() arrives, with its end': reply({ size: 48_000, ending: 'destroy' }),
  'a reply arrives during spawnSync()': reply({ size: 200_000, blocker: 'blockInChild' }),
  "a worker's reply arrives": replyFromWorker,
};

async function replyAfterShrinking(both) {
  const { server, client } = both;
  await open(both);
  const shrinks = await client.run(({ net }) => net.stats().shrinks);
  // A whole number of the pattern's periods, so that the reply goes on from its start.
  const size = 32 * 65_521;
  await server.run(({ writePattern, kept }, size) => writePattern(kept.socket, size), size);
  await received(client, size);
  const grown = await client.run(({ kept }) => kept.socket.sdpInfo().resizes);
  expect(grown).toBeGreaterThan(0);
  await client.run(
    ({ net, until, kept }, shrinks) =>
      until(() => net.stats().shrinks > shrinks && kept.socket.sdpInfo().recvSize < 4096),
    shrinks,
  );
  await whileBlocked(server, [writeAndBlock, { size: 200_000 }], () => received(client, size + 200_000));
}

async function blockedReaderTakesIn(both) {
  const write = async ({ writePattern, until, kept: { socket } }) => {
    await writePattern(socket, 500_000);
    await until(() => socket.sdpInfo().unsentBytes === 0);
  };
  await open(both);
  await whileBlocked(both.client, [({ block }) => block()], () => both.server.run(write));
  await received(both.client, 500_000);
}

async function bothEndsBlocked(both) {
  // What overflows to TCP counts as unread only as far as the reader's kernel takes it in.
  const size = both.transport === 'shm' ? 48_000 : 200_000;
  const waitForAll = ({ block, blockUntil, kept }, size) => {
    block();
    blockUntil(() => kept.socket.sdpInfo().unreadBytes === size);
    return kept.check.bytes;
  };
  await open(both);
  const deliveredMeanwhile = both.client.run(waitForAll, size);
  (await both.client.blocked())();
  await whileBlocked(both.server, [writeAndBlock, { size }], async () => {
    expect(await deliveredMeanwhile).toBe(0);
  });
  await received(both.client, size);
}

async function backlogHolds({ server, client, host }) {
  const port = await server.run(({ serve }) => serve((socket) => socket.end(), {}, { port: 0, backlog: 2 }));
  const connectMany = async ({ net, closed, until, kept }, options) => {
    const { connectRetries } = net.stats();
    const sockets = Array.from({ length: 6 }, () => net.connect(options).resume());
    kept.errors = Promise.all(sockets.map(closed));
    const connected = () => sockets.filter((socket) => !socket.connecting).length;
    await until(() => connected() === 6 || (connected() >= 2 && net.stats().connectRetries > connectRetries));
    return connected();
  };
  await whileBlocked(server, [({ block }) => block()], async () => {
    // Linux too takes one more than the backlog.
    expect(await client.run(connectMany, { host, port, sdp: { cmResponseTimeout: 18 } })).toBeOneOf([2, 3]);
  });
  expect(await client.run(({ kept }) => kept.errors)).toEqual(Array(6).fill(null));
}

/** These look at what only SDP reports. */
export const onSdp = {
  'a reply arrives on a connection that had shrunk': replyAfterShrinking,
  'a reader takes in what its window allows': blockedReaderTakesIn,
  'bytes move with both ends blocked': bothEndsBlocked,
};

/** With directDial. Otherwise connects and the backlog are the kernel's. */
export const onRdma = {
  'connects complete': connectsWhileBlocked,
  'connects beyond the backlog wait': backlogHolds,
};

/** With directDial. A probe is a send that completes. */
export async function keepAliveGoesOn(both) {
  await open(both);
  await both.client.run(async ({ net, sleep, blockUntil, kept }) => {
    await sleep(1500);
    const completions = () => net.stats().verbs.completions;
    const before = completions();
    kept.socket.setKeepAlive(true, 1000);
    blockUntil(() => completions() >= before + 3);
  });
}

/** It takes a few seconds to give memory back. After that, a thread with any period up to 2 s would be seen. */
export async function idleThreadSleeps(both) {
  await reply({ size: 200_000 })(both);
  const waitForStillness = async ({ require, backgroundThreads, sleep, until }) => {
    const switches = () =>
      backgroundThreads().map((task) =>
        String(
          require('node:fs')
            .readFileSync(`${task}/status`, 'utf8')
            .match(/ctxt_switches.*/g),
        ),
      );
    await until(async () => String(switches()) === String(await sleep(2100).then(switches)));
    return switches().length;
  };
  expect(await Promise.all([both.server, both.client].map((end) => end.run(waitForStillness)))).toEqual([
    1, 1,
  ]);
}

// More than a new connection has credit for, so on RDMA the background thread is at work for a while after it is written.
const SIZE = 192_000;

/** Each takes where to connect to, and how many milliseconds after a write to act. */
export const interruptions = {
  async 'process.exit()'({ b, transport }, options, delay) {
    const writer = drive({ env: { SDP_TRANSPORTS: transport } }, b);
    const writeAndExit = async ({ connect, pattern, blockFor }, options, size, delay) => {
      (await connect(options)).write(pattern(size));
      blockFor(delay);
      process.exit();
    };
    writer.send({ source: String(writeAndExit), args: [options, SIZE, delay] });
    await writer.result();
  },
  'worker.terminate()': ({ client }, options, delay) =>
    client.run(
      async ({ require, once, blockFor }, workerData, delay) => {
        const source = `const { parentPort, workerData } = require('node:worker_threads');
          const socket = require(process.cwd()).connect(workerData.options, () => {
            socket.write(require('./test/support/data.cjs').pattern(workerData.size));
            parentPort.postMessage('written');
            require('./test/support/block.cjs').blockFor(Infinity);
          });`;
        const worker = new (require('node:worker_threads').Worker)(source, { eval: true, workerData });
        await once(worker, 'message');
        blockFor(delay);
        await worker.terminate();
      },
      { options, size: SIZE },
      delay,
    ),
  'fork() and spawn()': ({ client }, options, delay) =>
    client.run(
      async ({ require, connect, once, pattern, blockFor }, options, size, delay) => {
        const { fork, spawn } = require('node:child_process');
        const socket = await connect(options);
        socket.write(pattern(size));
        blockFor(delay);
        const children = [spawn('true'), fork('/dev/null', { execPath: 'true' }), spawn('/no/such/program')];
        await Promise.all([once(children[0], 'exit'), once(children[1], 'exit'), once(children[2], 'error')]);
        socket.destroy();
      },
      options,
      SIZE,
      delay,
    ),
};

/** Interrupts a writer after each of `delays`, and expects the whole of each stream, with its end. */
export async function loseNothing(both, interrupt, delays) {
  const port = await both.server.run(({ serve, readPattern, kept }) => {
    kept.streams = [];
    return serve((socket) =>
      kept.streams.push(readPattern(socket).then((size) => [socket.transport, size], String)),
    );
  });
  for (const delay of delays) await interrupt(both, { host: both.host, port }, delay);
  const streams = await both.server.run(async ({ until, kept }, count) => {
    await until(() => kept.streams.length === count);
    return Promise.all(kept.streams);
  }, delays.length);
  expect(streams).toEqual(delays.map(() => [both.transport, SIZE]));
}
