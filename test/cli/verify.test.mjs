// doctor --verify, on shm. test/rdma/cli.test.mjs runs it between two hosts.
import nodeNet from 'node:net';
import { expect, test } from 'vitest';
import { Service } from '../../dist/cli/workloads/protocol.js';
import { listen, serve } from '../support/index.mjs';
import { cli, portOf, start } from './cli.mjs';

const verify = (port, ...more) => cli(['doctor', '--verify', `127.0.0.1:${port}`, '--time', '0.05', ...more]);
const ignore = (socket) => socket.on('error', () => {});

test('passes against --listen, and fails with the reason if it cannot have the transport', async () => {
  const port = await portOf(start(['doctor', '--verify', '--listen', '127.0.0.1:0', '-t', 'shm']));
  const { status, stdout } = await verify(port, '-t', 'shm', '--timeout', '25');
  expect(stdout).toMatch(/^client +sdp-net \d.*^server +sdp-net \d/ms);
  expect(stdout).toMatch(/^ok +resizes +buffers grew from 2 KiB/m);
  expect(stdout).toMatch(/^no +zero copy /m);
  expect(stdout).toMatch(/^ +shm +tcp +shm is$.*^Passed\.$/ms);
  expect(stdout).not.toContain('127.0.0.1');
  expect(status).toBe(0);

  expect(await verify(port, '--json')).toMatchObject({
    status: 1,
    messages: [{ passed: false, checks: [{ name: 'connection', status: 'failed' }] }],
  });
});

test('fails each trial against a server that sends wrong bytes, whose text stays text', async () => {
  const { port } = await serve((socket) =>
    ignore(socket).once('data', (request) => {
      if (request.readUInt32BE(4) === Service.Describe) socket.end('sdp-net \x1b[2J');
      else socket.end(Buffer.alloc(1000));
    }),
  );
  const { status, stdout } = await verify(port, '-t', 'shm');
  expect(stdout).not.toContain('\x1b');
  expect(stdout.match(/(?<=^ok +)\w+/gm)).toEqual(['connection']);
  expect(stdout).toMatch(/^FAIL +resets .*^Failed\./ms);
  expect(status).toBe(1);
});

test('says when the server is something else', async () => {
  const { port } = await listen(nodeNet.createServer((socket) => ignore(socket).resume().end('220 ready')));
  expect(await verify(port)).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining('is not `sdp-net doctor --verify --listen`'),
  });
});
