import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import nodeNet from 'node:net';
import { expect, test } from 'vitest';
import { drive, listen, serve } from '../support/index.mjs';
import { cli, scratch, start } from './cli.mjs';

const ignore = (socket) => socket.on('error', () => {});

test('a machine with shm is healthy', async () => {
  const { status, stdout } = await cli(['doctor']);
  expect(status).toBe(0);
  expect(stdout).toMatch(/^ok +shm +sent 256 KiB/m);
  expect(stdout).toMatch(/^Healthy\. Programs can use shared memory on this host/m);
  expect(stdout).not.toContain('\x1b');
});

test('a transport that fails its proof makes the machine unhealthy', async () => {
  const { status, messages } = await cli(['doctor', '--json', '-t', 'shm'], {
    env: { SDP_MEMORY_LIMIT: '1' },
  });
  expect([status, messages]).toMatchObject([1, [{ healthy: false, transports: ['tcp'] }]]);
  expect(messages[0].checks).toContainEqual({
    name: 'shm',
    status: 'failed',
    detail: expect.stringContaining('memoryLimit'),
  });
});

test('points out settings, and misspelt ones', async () => {
  const { stdout } = await cli(['doctor'], { env: { SDP_TRANSPORTS: 'tcp', SDP_TRANSPORT: 'shm' } });
  expect(stdout).toMatch(/^warn +environment .*SDP_TRANSPORTS=tcp/m);
  expect(stdout).toMatch(/^warn +environment +sdp-net has no setting SDP_TRANSPORT$/m);
});

test('says which transport a client gets, and why', async () => {
  const env = { SDP_FALLBACK_DELAY: '20000' };
  const ask = async (port, more) => {
    const { status, messages } = await cli(['doctor', '--json', `127.0.0.1:${port}`], {
      env: { ...env, ...more },
    });
    return { status, ...messages[0] };
  };
  const sdp = await serve(ignore);
  const tcp = await listen(nodeNet.createServer(ignore));
  expect(await ask(sdp.port)).toMatchObject({ status: 0, transport: 'shm' });
  expect(await ask(tcp.port)).toMatchObject({
    status: 0,
    transport: 'tcp',
    fallbackReason: { code: 'SDP_NO_LISTENER' },
  });

  const SDP_RULES = `${scratch()}/rules`;
  writeFileSync(SDP_RULES, 'use tcp client * *:*');
  expect(await ask(sdp.port, { SDP_RULES })).toMatchObject({
    transport: 'tcp',
    why: expect.stringContaining(SDP_RULES),
  });

  const refused = await cli(['doctor', '-t', 'shm', `127.0.0.1:${tcp.port}`]);
  expect(refused).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/can't connect.*Give the server sdp-net too/s),
  });
  await once(tcp.server.close(), 'close');
  expect(await ask(tcp.port)).toMatchObject({ status: 1, transport: null, error: 'ECONNREFUSED' });
});

test('a server that answers late is still found to give shm', async () => {
  const server = drive();
  const port = await server.run(({ serve }) => serve((socket) => socket.on('error', () => {})));
  await server.freeze();
  const doctor = start(['doctor', '--json', '--timeout', '40', `127.0.0.1:${port}`], {
    env: { NODE_DEBUG: 'sdp' },
  });
  await doctor.printed(/established on tcp/);
  server.thaw();
  expect(await doctor.next()).toMatchObject({ transport: 'shm' });
});
