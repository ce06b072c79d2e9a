// A stream returns to TCP when its descriptor goes to another process, whatever its peer is doing.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { describe, expect, onTestFinished, test } from 'vitest';
import { until } from '../support/index.mjs';
import { Family } from './differential/processes/family.mjs';

const UNREAD = 300_000;
const FLOOD = 20_000_000;
const ON_TCP = ['tcp', 'SDP_PASSED_ON'];

/** Two joined processes. The sender has read a little of what the peer wrote, and the rest is on both paths. */
async function start() {
  const family = new Family(true);
  const [sender, peer] = await Promise.all([family.first(), new Family(true).first()]);
  await peer.call('connect', await sender.call('listen'));
  await sender.call('arrival');
  for (const end of [sender, peer]) expect(await end.call('joined')).toBe(true);
  expect(await peer.call('write', 0, UNREAD, 300)).toBe('written');
  expect(await peer.call('takeBytesSentOnSdp')).toBeGreaterThan(77);
  expect(await sender.call('readDescriptor', 77)).toBe(77);
  return { family, sender, peer };
}

async function send(sender, receiver, keepOpen = false) {
  const results = await Promise.all([sender.call('send', receiver.pid, keepOpen), receiver.call('arrival')]);
  expect(results).toEqual([null, null]);
  return receiver;
}

async function readToEnd(end) {
  await end.call('resume');
  return end.call('outcome');
}

/** Each puts the peer in a state. `release` ends that, and `total` is all that the peer writes. */
const STATES = {
  floods(peer) {
    const flood = peer.call('write', UNREAD, FLOOD, 100_000);
    return { total: UNREAD + FLOOD, release: () => flood.then(() => peer.call('end')) };
  },
  async 'is blocked in JavaScript'(peer) {
    const directory = mkdtempSync(`${tmpdir()}/sdp-net-`);
    onTestFinished(() => rmSync(directory, { recursive: true }));
    await peer.call('blockUntilExists', `${directory}/go`);
    return { release: () => writeFileSync(`${directory}/go`, '') ?? peer.call('end') };
  },
  'has half-closed': (peer) => peer.call('end').then(() => ({})),
  'has closed': (peer) => peer.call('close').then(() => ({ isGone: true })),
  'was killed': (peer) => peer.die('SIGKILL').then(() => ({ isGone: true })),
};

/** Each resolves to the process that has the socket in the end. */
const WAYS = {
  async 'is sent to plain Node, and the sender exits'({ family, sender }) {
    const receiver = await send(sender, await family.relativeOf(sender, true));
    await sender.die('exit');
    return receiver;
  },
  async 'is sent to sdp-net, and the sender is killed'({ family, sender }) {
    const receiver = await send(sender, await family.relativeOf(sender, false));
    await sender.die('SIGKILL');
    return receiver;
  },
  async "is a child's input"({ sender }) {
    expect(await sender.call('readInChild', 200_000, false)).toBe(200_000);
    return sender;
  },
  async "is a synchronous child's input"({ sender }) {
    expect(await sender.call('readInChild', 200_000, true)).toBe(200_000);
    return sender;
  },
};

describe.each(Object.keys(STATES))('while the peer %s', (state) => {
  test.each(Object.keys(WAYS))('no byte is lost when the socket %s', async (way) => {
    const all = await start();
    const { sender, peer } = all;
    const { total = UNREAD, release, isGone } = await STATES[state](peer);
    if (!isGone) expect(await sender.call('write', 0, 5000, 100)).toBe('written');
    const holder = await WAYS[way](all);
    const [read] = await Promise.all([readToEnd(holder), release?.()]);
    expect(read).toEqual([total, 'end']);
    if (isGone) return;
    expect([await holder.call('write', 5000, 5000, 100), await holder.call('end')]).toEqual([
      'written',
      'finished',
    ]);
    expect(await readToEnd(peer)).toEqual([10_000, 'end']);
  });
});

describe('while the peer stays stopped', () => {
  async function sendPastStoppedPeer() {
    const { family, sender, peer } = await start();
    const receiver = await family.relativeOf(sender, true);
    await peer.stop();
    await send(sender, receiver);
    await receiver.call('resume');
    return { sender, receiver, peer };
  }

  test('the receiver gets every byte, and the connection goes on afterwards', async () => {
    const { receiver, peer } = await sendPastStoppedPeer();
    expect(await receiver.call('readUpTo', UNREAD)).toBe(UNREAD);
    await receiver.call('write', 0, 5000, 100);
    peer.signal('SIGCONT');
    await peer.call('write', UNREAD, FLOOD, 100_000);
    await Promise.all([peer.call('end'), receiver.call('end')]);
    expect(await Promise.all([receiver.call('outcome'), readToEnd(peer)])).toEqual([
      [UNREAD + FLOOD, 'end'],
      [5000, 'end'],
    ]);
  });

  test("the sender's exit is a reset for both", async () => {
    const { sender, receiver, peer } = await sendPastStoppedPeer();
    await receiver.call('readUpTo', UNREAD);
    await sender.die('exit');
    peer.signal('SIGCONT');
    expect(await Promise.all([receiver.call('outcome'), readToEnd(peer)])).toEqual([
      [UNREAD, 'ECONNRESET'],
      [0, 'ECONNRESET'],
    ]);
  });
});

describe('joining again', () => {
  test('each receiver of a chain does, and its bytes take SDP', async () => {
    let { family, sender, peer } = await start();
    await peer.call('resume');
    for (let hop = 0; hop < 3; hop++) {
      const receiver = await send(sender, await family.relativeOf(sender, false));
      await sender.die('exit');
      for (const end of [receiver, peer]) expect(await end.call('joined')).toBe(true);
      await receiver.call('write', 100 * hop, 100, 100);
      expect(await receiver.call('takeBytesSentOnSdp')).toBe(100);
      expect(await peer.call('readUpTo', 100 * hop + 100)).toBe(100 * hop + 100);
      sender = receiver;
    }
    await peer.call('end');
    expect(await readToEnd(sender)).toEqual([UNREAD, 'end']);
  });

  /** Both write in turn, and the peer checks the order. */
  async function takeTurns(holders, peer) {
    await peer.call('resume');
    for (let turn = 0; turn < 40; turn++) await holders[turn % 2].call('write', 100 * turn, 100, 100);
    expect(await peer.call('readUpTo', 4000)).toBe(4000);
    await until(async () => (await peer.call('transport'))[0] === 'tcp');
    expect(await peer.call('transport')).toEqual(ON_TCP);
  }

  test('waits until a sender that kept the socket has closed it', async () => {
    const { family, sender, peer } = await start();
    const receiver = await send(sender, await family.relativeOf(sender, false), true);
    await takeTurns([sender, receiver], peer);
    expect(await receiver.call('transport')).toEqual(ON_TCP);
    await sender.call('close');
    for (const end of [receiver, peer]) expect(await end.call('joined')).toBe(true);
  });

  test('does not happen by way of plain Node, which may have kept the socket', async () => {
    const { family, sender, peer } = await start();
    const plain = await send(sender, await family.relativeOf(sender, true));
    await takeTurns([plain, await send(plain, sender, true)], peer);
  });
});
