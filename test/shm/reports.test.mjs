import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import plain from 'node:net';
import net from 'sdp-net';
import { expect, test } from 'vitest';
import {
  allClosed,
  closed,
  connect,
  countFromNow,
  host,
  listen,
  local,
  pair,
  patient,
  serve,
  subscribe,
  transfer,
  until,
} from './common.mjs';

test('stats() counts connections, bytes and messages', async () => {
  const counted = countFromNow();
  const { client, peer } = await pair();
  await transfer(client, peer, 5000);
  await transfer(peer, client, 7);
  expect(counted().connections).toBe(2);
  client.end();
  await allClosed();
  expect(counted()).toMatchObject({
    established: { rdma: 0, shm: 2, tcp: 0 },
    bytesSent: 5007,
    bytesReceived: 5007,
    sent: { data: 4, disConn: 2, chRcvBuf: 0, abortConn: 0 },
    received: { data: 4, disConn: 2 },
    protocolErrors: 0,
    zeroCopyBytes: 0,
  });
});

test('sdpInfo() follows a half close, and ends with the socket', async () => {
  const { client, peer } = await pair({ server: { allowHalfOpen: true } });
  client.end();
  await once(peer.resume(), 'end');
  expect([client.sdpInfo().state, peer.sdpInfo().state]).toEqual(['sentEnd', 'receivedEnd']);
  peer.end();
  await closed(client);
  expect([client.sdpInfo(), client.transport]).toEqual([undefined, 'shm']);
});

test('connections() lists the open ones', async () => {
  const { client, peer, port } = await pair();
  await transfer(client, peer, 3);
  const overTcp = await connect((await listen(plain.createServer())).port, { sdp: patient }, 'tcp');
  const { localPort } = client;
  const common = { transport: 'shm', localAddress: host, remoteAddress: host, readyState: 'open' };
  expect(net.connections()).toMatchObject([
    { ...common, role: 'server', localPort: port, remotePort: localPort, bytesRead: 3, sdp: peer.sdpInfo() },
    { ...common, role: 'client', localPort, remotePort: port, bytesWritten: 3, sdp: client.sdpInfo() },
    { transport: 'tcp', role: 'client', fallbackReason: overTcp.fallbackReason, sdp: undefined },
  ]);
  for (const socket of [client, overTcp]) socket.end();
  await until(() => net.connections().length === 0);
});

test('devices() agrees with the kernel', () => {
  const directory = '/sys/class/infiniband';
  const names = net.devices().map(({ name }) => name);
  expect(names.sort()).toEqual(existsSync(directory) ? readdirSync(directory).sort() : []);
});

test('a fallback is counted and published once, and a refused connection is not one', async () => {
  const fallbacks = subscribe('sdp-net:fallback');
  const { server, port } = await listen(plain.createServer());
  await pair();
  const counted = countFromNow();
  const socket = await connect(port, { sdp: patient }, 'tcp');
  server.close();
  expect((await closed(net.connect({ host, port }))).code).toBe('ECONNREFUSED');

  expect(fallbacks).toHaveLength(1);
  expect(fallbacks[0].socket).toBe(socket);
  expect(fallbacks[0].reason).toBe(socket.fallbackReason);
  expect(counted()).toMatchObject({ established: { tcp: 1 }, fallbacks: { SDP_NO_LISTENER: 1 } });
});

test('NODE_DEBUG=sdp tells of each choice, and nothing is printed without it', async () => {
  const end = (socket) => socket.end();
  const ports = [(await serve(end)).port, (await listen(plain.createServer(end))).port];
  const visit = async ({ net }, ports, sdp) => {
    for (const port of ports) await net.connect({ host: '127.0.0.1', port, sdp }).toArray();
  };
  const run = (NODE_DEBUG) => local.node(visit, { args: [ports, patient], env: { NODE_DEBUG } }).exit();
  const [loud, quiet] = await Promise.all([run('sdp'), run('')]);
  expect(loud.stderr).toMatch(/^SDP \d+: client established on shm/m);
  expect(loud.stderr).toMatch(/^SDP \d+: client established on tcp Nothing listens for SDP/m);
  expect(quiet).toMatchObject({ status: 0, stdout: '', stderr: '' });
});
