// A program that tries, at the address in its argument, all that RDMA assumes of Node. node-support.ts runs it.
// Its last line is 'proved', or names the trial that failed.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeSync } from 'node:fs';
import http from 'node:http';
import http2 from 'node:http2';
import net from 'node:net';
import { buffer } from 'node:stream/consumers';
import tls from 'node:tls';
import { setEnvironmentData } from 'node:worker_threads';
import '../net/preload.js';
import type { SdpSocket } from '../net/types.js';
import { tlsCallsNotRepeated } from './node-internals.js';
import { PROVED } from './node-support.js';

// This process must not ask for a proof in its turn.
setEnvironmentData(PROVED, '');

const TRIAL_LIMIT_MS = 5000;
const host = process.argv[2] as string;
// More than is accepted at once, so that some writes have to wait.
const bytes = randomBytes(2 * 1024 * 1024);

const say = (line: string) => writeSync(1, `${line}\n`);
const assertOnRdma = (socket: unknown) => assert.equal((socket as SdpSocket).transport, 'rdma');
const assertEchoed = async (stream: NodeJS.ReadableStream) =>
  assert(bytes.equals(await buffer(stream)), 'other bytes came back');

async function listen(server: net.Server): Promise<number> {
  await once(server.listen(0, host), 'listening');
  return (server.address() as net.AddressInfo).port;
}

const TRIALS: Record<string, () => Promise<void>> = {
  async 'a stream'() {
    const socket = net.connect(
      await listen(net.createServer({ allowHalfOpen: true }, (peer) => peer.pipe(peer))),
      host,
    );
    await assertEchoed(socket.end(bytes));
    assertOnRdma(socket);
  },

  async 'a reset'() {
    const server = net.createServer((peer) => peer.once('data', () => peer.resetAndDestroy()));
    const socket = net.connect(await listen(server), host).resume();
    socket.write('x');
    assert.equal((await once(socket, 'error'))[0].code, 'ECONNRESET');
  },

  async HTTP() {
    const port = await listen(http.createServer((request, response) => request.pipe(response)));
    const [response] = await once(http.request({ host, port, method: 'POST' }).end(bytes), 'response');
    assertOnRdma(response.socket);
    await assertEchoed(response);
  },

  async 'HTTP/2'() {
    const port = await listen(
      http2.createServer().on('stream', (stream) => {
        stream.respond();
        stream.pipe(stream);
      }),
    );
    const session = http2.connect(`http://${host}:${port}`);
    await assertEchoed(session.request({ ':method': 'POST' }).end(bytes));
    assertOnRdma(session.socket);
  },

  // A shared key needs no certificate.
  async TLS() {
    const psk = randomBytes(32);
    const common = { ciphers: 'PSK+HIGH', maxVersion: 'TLSv1.2' as const, ALPNProtocols: ['proof'] };
    const server = tls.createServer({ ...common, allowHalfOpen: true, pskCallback: () => psk }, (peer) =>
      peer.pipe(peer),
    );
    const port = await listen(server);
    const lost = tlsCallsNotRepeated();
    const pskCallback = () => ({ psk, identity: 'proof' });
    const socket = tls.connect({
      ...common,
      host,
      port,
      servername: 'proof',
      pskCallback,
      checkServerIdentity: () => undefined,
    });
    socket.on('session', () => {}).on('keylog', () => {});
    const [[peer]] = await Promise.all([once(server, 'secureConnection'), once(socket, 'secureConnect')]);
    assert.deepEqual([peer.servername, socket.alpnProtocol], ['proof', 'proof']);
    assert(lost().length === 0, `${lost().join(', ')} would be lost`);
    await assertEchoed(socket.end(bytes));
    assertOnRdma(socket);
  },
};

async function main(): Promise<void> {
  for (const [name, run] of Object.entries(TRIALS)) {
    say(name);
    const fail = (why: string) => {
      say(`${name}: ${why.replace(/\s+/g, ' ').slice(0, 200)}`);
      process.exit(1);
    };
    process.removeAllListeners('uncaughtException').on('uncaughtException', (error) => fail(error.message));
    const timer = setTimeout(fail, TRIAL_LIMIT_MS, 'it stalled');
    await run();
    clearTimeout(timer);
  }
  say('proved');
  process.exit(0);
}

main();
