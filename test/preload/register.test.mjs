import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import { certificate, preloaded, scratch, scratchFile } from './support.mjs';

const { pem } = certificate();
const IMPORT = ['--import', 'sdp-net/register'];
const REQUIRE = ['--require', 'sdp-net/register'];

/** Echoes over TLS on a socket of the named module, and tells what carried it and how often that was counted. */
async function echoOnce({ require }, pem, module = 'node:net') {
  const { once } = require('node:events');
  const tls = require('node:tls');
  const secure = tls.createServer({ key: pem, cert: pem }, (socket) => socket.pipe(socket));
  const server = require(module).createServer((socket) => secure.emit('connection', socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const target = { port: server.address().port, host: '127.0.0.1', ca: pem };
  const raw = module === 'node:net' ? undefined : require(module).connect(target);
  const socket = tls.connect({ ...target, socket: raw });
  const reply = String(await socket.end('hello').toArray());
  server.close();
  const { transport, fallbackReason } = raw ?? socket;
  const { shm, tcp } = require('sdp-net').stats().established;
  return { reply, transport, reason: fallbackReason?.code, shm, tcp };
}

const ON_SDP = { reply: 'hello', transport: 'shm', shm: 2, tcp: 0 };

describe('loading', () => {
  test.for([
    ['--require', { nodeArgs: REQUIRE }],
    ['NODE_OPTIONS', { nodeArgs: [], env: { NODE_OPTIONS: IMPORT.join(' ') } }],
    ['every way at once', { nodeArgs: [...IMPORT, ...REQUIRE], env: { NODE_OPTIONS: REQUIRE.join(' ') } }],
    ['the plain import too', { args: [pem, 'sdp-net'] }],
    [
      'every deprecation made an error',
      { nodeArgs: [...IMPORT, '--throw-deprecation', '--pending-deprecation'] },
    ],
  ])('with %s', async ([, options]) => {
    const child = preloaded(echoOnce, { args: [pem], ...options });
    expect(await child.result()).toEqual(ON_SDP);
    expect(child.stderr).toBe('');
  });

  test.for([[IMPORT], [REQUIRE]])('a worker inherits %j', async ([nodeArgs]) => {
    const file = scratchFile(
      'worker.cjs',
      `const { parentPort, workerData } = require('node:worker_threads');
      const tools = { require: require('node:module').createRequire(process.cwd() + '/') };
      (${echoOnce})(tools, workerData).then((result) => parentPort.postMessage(result));`,
    );
    async function main({ require }, file, workerData) {
      const worker = new (require('node:worker_threads').Worker)(file, { workerData });
      return (await require('node:events').once(worker, 'message'))[0];
    }
    expect(await preloaded(main, { args: [file, pem], nodeArgs }).result()).toEqual(ON_SDP);
  });

  test('a TLS socket that was unreferenced while connecting lets the process end', async () => {
    async function main({ require }, pem) {
      const { once } = require('node:events');
      const tls = require('node:tls');
      const server = tls.createServer({ key: pem, cert: pem }, (socket) => socket.unref());
      await once(server.listen(0, '127.0.0.1'), 'listening');
      const socket = tls.connect({ port: server.address().port, host: '127.0.0.1', ca: pem }).unref();
      await once(server, 'secureConnection');
      server.close();
      return socket.transport;
    }
    expect(await preloaded(main, { args: [pem] }).result()).toBe('shm');
  });
});

test("a mock's own handle is left to connect for itself", async () => {
  async function main({ require }) {
    const socket = new (require('node:net').Socket)();
    socket._handle = { connect: () => -require('node:os').constants.errno.ENETUNREACH, close() {} };
    return (await require('node:events').once(socket.connect(1, '127.0.0.1'), 'error'))[0].code;
  }
  expect(await preloaded(main).result()).toBe('ENETUNREACH');
});

describe('a Node that lacks a private name', () => {
  test.for(['node:net', 'sdp-net'])('runs %s on TCP, with one warning that names it', async (module) => {
    const name = '_createServerHandle';
    const source = `delete require('node:net').${name}`;
    const nodeArgs = ['--require', scratchFile(`${name}.cjs`, source), ...IMPORT];
    const child = preloaded(echoOnce, { args: [pem, module], nodeArgs });
    const reason = 'SDP_UNSUPPORTED_NODE';
    expect(await child.result()).toEqual({ reply: 'hello', transport: 'tcp', reason, shm: 0, tcp: 2 });
    expect(child.stderr.match(/.*Warning.*/g)).toEqual([expect.stringMatching(`${reason}.*${name}`)]);
  });
});

describe('rule files', () => {
  const run = (env) => preloaded(echoOnce, { args: [pem], env }).result();
  const ON_TCP = { reply: 'hello', transport: 'tcp', shm: 0, tcp: 2 };

  test('SDP_RULES names one, and wins over LIBSDP_CONFIG_FILE', async () => {
    const tcp = scratchFile('tcp.conf', 'use tcp client * 127.0.0.0/8:*\n');
    const sdp = scratchFile('sdp.conf', 'bind 127.0.0.1 *\r\nconnect 127.0.0.0/8 1024-*\r\n');
    expect(await run({ LIBSDP_CONFIG_FILE: tcp })).toEqual(ON_TCP);
    expect(await run({ LIBSDP_CONFIG_FILE: tcp, SDP_RULES: sdp })).toEqual(ON_SDP);
  });

  test('a client held to SDP is refused by a server held to TCP', async () => {
    const SDP_RULES = scratchFile('apart.conf', 'use tcp server * *:*\nuse sdp client * *:*\n');
    await expect(run({ SDP_RULES })).rejects.toThrow(/ECONNREFUSED.*SDP_NO_LISTENER/s);
  });

  test.for([
    ['SDP_RULES', scratchFile('bad.conf', '# fine\nuse sdp client * *:99999\n'), /bad\.conf.*2.*99999/],
    ['LIBSDP_CONFIG_FILE', path.join(scratch, 'absent.conf'), /absent\.conf/],
  ])('a bad one in %s stops the program before it starts', async ([variable, file, message]) => {
    const child = preloaded(() => console.log('started'), { env: { [variable]: file } });
    const { status, stdout, stderr } = await child.exit();
    expect({ status, stdout }).toEqual({ status: 1, stdout: '' });
    expect(stderr).toMatch(message);
    expect(stderr).toContain('ERR_SDP_RULES');
  });
});

test('the preload leaves node:tls to the program, and is one file until the first socket', async () => {
  const program = `JSON.stringify([
    process.moduleLoadList.filter((name) => /^NativeModule (net|tls)$/.test(name)),
    Object.keys(require.cache).map((file) => path.basename(file)),
  ])`;
  const output = await local.run([process.execPath, '--require', 'sdp-net/register', '-p', program]);
  expect(JSON.parse(output)).toEqual([['NativeModule net'], ['register.js']]);
});

describe('the plain import', () => {
  test('does not load node:tls, and leaves other sockets alone', async () => {
    function load({ require }) {
      const net = require('node:net');
      const members = () =>
        [net, net.Server.prototype, net.Socket.prototype].map(Object.getOwnPropertyDescriptors);
      const before = members();
      require('sdp-net');
      require('node:assert').deepStrictEqual(members(), before);
      return process.moduleLoadList.filter((name) => /^NativeModule (net|tls|http2?)$/.test(name));
    }
    expect(await local.call(load)).toEqual(['NativeModule net']);
  });

  test('leaves a TCP socket as it was when it comes through a message port', async () => {
    async function move({ require }, imported) {
      if (imported) require('sdp-net');
      const { once } = require('node:events');
      const net = require('node:net');
      const server = net.createServer();
      await once(server.listen(0, '127.0.0.1'), 'listening');
      const client = net.connect(server.address().port, '127.0.0.1');
      let [socket] = await once(server, 'connection');
      const { port1, port2 } = new MessageChannel();
      try {
        port1.postMessage(socket, [socket]);
        [socket] = await once(port2, 'message');
      } catch (error) {
        if (Number.parseInt(process.versions.node, 10) >= 26) throw error;
      }
      await new Promise(setImmediate);
      const members = [socket, socket._handle].map((object) => Reflect.ownKeys(object).map(String));
      for (const each of [port1, server]) each.close();
      for (const each of [client, socket]) each.destroy();
      return members;
    }
    const run = (imported) => preloaded(move, { args: [imported], nodeArgs: [] }).result();
    expect(await run(true)).toEqual(await run(false));
  });

  test("keeps node:tls's own sockets on TCP, after TLS has run over one of its own", async () => {
    async function main(tools, source, pem) {
      const echo = new Function(`return ${source}`)();
      return [await echo(tools, pem, 'sdp-net'), await echo(tools, pem)];
    }
    const child = preloaded(main, { args: [String(echoOnce), pem], nodeArgs: [] });
    expect(await child.result()).toEqual([ON_SDP, { reply: 'hello', shm: 2, tcp: 0 }]);
  });
});
