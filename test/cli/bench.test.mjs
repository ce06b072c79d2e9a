// That it measures, and what. How fast is for bench/ to say.
import nodeNet from 'node:net';
import { expect, test } from 'vitest';
import { listen, serve } from '../support/index.mjs';
import { cli, portOf, start } from './cli.mjs';

const BRIEF = ['bench', '--time', '0.05'];

test('with no address, runs both ends and prints a table', async () => {
  const { status, stdout, stderr } = await cli(BRIEF);
  expect(status).toBe(0);
  expect(stdout).toMatch(/^ +shm +tcp +shm is\n64 KiB writes( +[\d.]+ Gb\/s){2} +[\d.]+x (faster|slower)\n/);
  expect(stdout).toMatch(/^round trip, median( +[\d.,]+ µs){2}/m);
  expect(stderr).toContain('tcp: 64 B round trips');
});

test('measures against --listen', async () => {
  const port = await portOf(start(['bench', '--listen', '127.0.0.1:0']));
  const [report] = (await cli([...BRIEF, '--json', '--size', '1000', `127.0.0.1:${port}`])).messages;
  expect(report).toMatchObject({ writeSize: 1000, results: [{ transport: 'shm' }, { transport: 'tcp' }] });
  for (const { bytesPerSecond, smallWritesPerSecond, roundTripMicroseconds } of report.results) {
    expect(Math.min(bytesPerSecond, smallWritesPerSecond, roundTripMicroseconds.median)).toBeGreaterThan(0);
  }
});

test("never reports TCP's figures as SDP's", async () => {
  const { port } = await listen(nodeNet.createServer());
  const ended = await cli([...BRIEF, `127.0.0.1:${port}`]);
  expect(ended).toMatchObject({
    status: 1,
    stdout: '',
    stderr: expect.stringContaining('Nothing listens for SDP'),
  });
});

test('fails against a server that sends something else', async () => {
  const { port } = await serve((socket) => socket.on('error', () => {}).end('220 mail ready'));
  expect(await cli([...BRIEF, `127.0.0.1:${port}`])).toMatchObject({ status: 1, stdout: '' });
});
