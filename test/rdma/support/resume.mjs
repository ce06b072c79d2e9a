// What the tests of moving streams share.
import { complete, DIRECT, eventually, expect, nextPort, startProgram } from './index.mjs';
import { addSecondDevice, launchFleet } from './outages.mjs';

/** Soft-RoCE reads a retryCount of 7 as endless. With this, a direct dial's path fails after about two seconds. */
export const MORTAL = { ...DIRECT, retryCount: 3 };
export const ANY_MOVES = expect.toSatisfy((moves) => moves.length > 0);

/** Programs of the test's own, since the residents would hold on to a device. `hosts` get a second one first. */
export async function startAfresh({ a, b, network }, hosts) {
  await network.endKeptProcesses();
  await Promise.all(hosts.map(addSecondDevice));
  return [a, b].map((host) => startProgram(host));
}

/** 50 streams from B to A, with traffic flowing. */
export async function startFleet(A, B, sdp, options) {
  const [port] = Array.from({ length: 5 }, nextPort);
  const fleet = await launchFleet(A, B, { port, sdp, ...options });
  await fleet.both('flow', 1000);
  await expectFlowing(fleet, 'rdma');
  await fleet.both('mark');
  return fleet;
}

const allOn = ({ count }, state) => Array(2).fill({ [state]: count });

export async function expectFlowing(fleet, transport) {
  expect(await fleet.both('progress')).toEqual(allOn(fleet, transport));
}

/** Since the last call. */
export async function expectMoved(fleet, transport) {
  for (const summary of await fleet.both('moved', transport))
    expect(Object.keys(summary).filter((state) => state !== 'paused')).toEqual([transport]);
  await eventually(() => fleet.both('progress')).toEqual(allOn(fleet, transport));
  await fleet.both('mark');
}

/** An end that only reads may not know that its path has failed, and so may still show RDMA. */
export async function expectOnTcp(fleet) {
  const sendersHaveMoved = expect.toSatisfy(
    ({ tcp, rdma = 0 }) => tcp >= 0.8 * fleet.count && tcp + rdma === fleet.count,
  );
  await eventually(() => fleet.both('progress')).toEqual(Array(2).fill(sendersHaveMoved));
}

export const stateOf = (end) => async () => (await end.state()).sdp?.state;

/** Ends each stream, and expects every byte once and in order, the first addresses, and no other connection. */
export async function expectWhole(fleet, moves = ANY_MOVES) {
  const [client, server] = await fleet.both('finish');
  expect(server.connections).toBe(fleet.count);
  expect(Object.keys(server.ends).sort()).toEqual(Object.keys(client.ends).sort());
  for (const [name, end] of Object.entries(client.ends)) {
    for (const [own, peer] of [
      [end, server.ends[name]],
      [server.ends[name], end],
    ]) {
      expect(own.error, name).toBeUndefined();
      expect(own, name).toMatchObject({ ...complete(peer.sent, moves), addresses: [own.local, own.remote] });
    }
  }
}
