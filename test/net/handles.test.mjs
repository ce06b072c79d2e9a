// What libraries do beneath net.Socket. Each runs on TCP too, which shows what they expect.
import { createHook } from 'node:async_hooks';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { fstatSync, readdirSync, readlinkSync } from 'node:fs';
import net from 'sdp-net';
import { expect, onTestFinished, test } from 'vitest';
import { certificate, preloaded } from '../preload/support.mjs';
import { closed, connect, owned, pair, readAll, serve, until } from '../support/index.mjs';
import { onEachTransport } from './transports.mjs';

const { pem } = certificate();

/** Sets a TCP option on a descriptor of this process, and reads it back. */
function setTcpOption(fd) {
  const script = `import socket
s = socket.socket(fileno=3)
s.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 17)
print(s.family.name, s.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL))`;
  // The option is set on a copy by another process, as a native addon would do it in this one.
  const stdio = ['ignore', 'pipe', 'inherit', { fd }];
  return execFileSync('python3', ['-c', script], { stdio, encoding: 'utf8' }).trim();
}

onEachTransport((transport) => {
  test('the handle that a socket had before it connected goes on working', async () => {
    const { port, server } = await serve((socket) => socket.pipe(socket));
    const client = owned(net.connect({ host: '127.0.0.1', port, sdp: { transports: [transport] } }));
    const first = client._handle;
    const [[peer]] = await Promise.all([once(server, 'connection'), once(client, 'connect')]);
    client.write('four');
    await once(client, 'data');
    const remote = {};
    expect([first.getpeername(remote), first.setNoDelay(true), first.setKeepAlive(true, 5)]).toEqual([
      0, 0, 0,
    ]);
    expect([
      client.transport,
      remote.port,
      first.bytesRead,
      first.bytesWritten,
      first.writeQueueSize,
    ]).toEqual([transport, port, 4, 4, 0]);
    expect(first.fd).toBe(client._handle.fd);
    first.unref();
    expect([first.hasRef(), client._handle.hasRef()]).toEqual([false, false]);
    const ended = closed(peer);
    await new Promise((resolve) => first.close(resolve));
    expect(await ended).toBeUndefined();
  });

  test('so does that of a TLS socket, which has a descriptor too', async () => {
    async function secure({ require }, pem) {
      const { once } = require('node:events');
      const tls = require('node:tls');
      const isSocket = ({ fd }) => require('node:fs').fstatSync(fd).isSocket();
      const server = tls.createServer({ key: pem, cert: pem }, (socket) =>
        socket.end(`${isSocket(socket._handle)}`),
      );
      await once(server.listen(0, '127.0.0.1'), 'listening');
      const client = tls.connect({ host: '127.0.0.1', port: server.address().port, ca: pem });
      const first = client._handle;
      const [answer] = await once(client, 'data');
      server.close();
      return [client.transport, String(answer), first.bytesRead, first.getProtocol(), isSocket(first)];
    }
    const seen = await preloaded(secure, { args: [pem], env: { SDP_TRANSPORTS: transport } }).result();
    expect(seen).toEqual([transport, 'true', 4, 'TLSv1.3', true]);
  });

  test.each([
    ['127.0.0.1', 'AF_INET'],
    ['::1', 'AF_INET6'],
  ])('fd is a TCP socket, on %s, that closes with the connection', async (host, family) => {
    const { server, port } = await serve(undefined, {}, { host });
    const [[peer], client] = await Promise.all([
      once(server, 'connection'),
      connect(port, { host }, transport),
    ]);
    const handles = [client._handle, peer._handle];
    const inodes = handles.map(({ fd }) => `socket:[${fstatSync(fd).ino}]`);
    for (const { fd } of handles) expect(setTcpOption(fd)).toBe(`${family} 17`);
    client.end('unharmed');
    expect(String(await readAll(peer))).toBe('unharmed');
    await until(() => client.resume().destroyed && peer.destroyed);
    expect(handles.map(({ fd }) => fd < 0)).toEqual([true, true]);
    expect(openFiles().filter((file) => inodes.includes(file))).toEqual([]);
  });

  test("the process lists a socket while that is open and ref'd", async () => {
    const count = () => process.getActiveResourcesInfo().filter((type) => type === 'TCPSocketWrap').length;
    await until(() => count() === 0);
    const { client, peer } = await pair({ transport });
    const listed = () => [
      count(),
      ...[client, peer].map((socket) => process._getActiveHandles().includes(socket)),
    ];
    expect(listed()).toEqual([2, true, true]);
    client.unref();
    expect(listed()).toEqual([1, false, true]);
    client.ref();
    peer.unref();
    expect(listed()).toEqual([1, true, false]);
    peer.ref().resume();
    await Promise.all([closed(client.end().resume()), closed(peer)]);
    expect(listed()).toEqual([0, false, false]);
  });

  test('async hooks see a TCPWRAP for each end, from its start to its close', async () => {
    const open = new Map();
    const hook = createHook({
      init: (id, type, _, resource) => type === 'TCPWRAP' && open.set(id, resource),
      destroy: (id) => open.delete(id),
    }).enable();
    onTestFinished(() => void hook.disable());
    const { client, peer } = await pair({ transport });
    expect([...open.values()].map((resource) => resource.hasRef())).toEqual([true, true]);
    client.destroy();
    peer.destroy();
    await until(() => open.size === 0);
  });
});

function openFiles() {
  return readdirSync('/proc/self/fd').flatMap((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`);
    } catch {
      return []; // That of the listing itself.
    }
  });
}
