// The binary that users get, on a device.
import { afterAll, beforeAll } from 'vitest';
import { portOf } from '../cli/cli.mjs';
import { install, NO_COMPILER, remove, tarball } from '../install/consumer.mjs';
import { expect, test } from '../support/guests/index.mjs';

let app;
beforeAll(async () => {
  app = await install(await tarball(), NO_COMPILER);
}, 300_000);
afterAll(() => app && remove(app));

test('the packed build carries a stream between hosts over RDMA', async ({ a, b }) => {
  await Promise.all([a.refresh(), b.refresh()]);
  const cat = (host, args, input) =>
    host.node('node_modules/.bin/sdp-net', { cwd: app, args: ['cat', '-t', 'rdma', ...args], input });
  const text = Array.from({ length: 50_000 }, (_, line) => line).join();
  const server = cat(a, ['--listen', '0'], 'thanks');
  const client = cat(b, [`${a.address}:${await portOf(server)}`], text);
  expect(await client.exit()).toMatchObject({
    status: 0,
    stdout: 'thanks',
    stderr: expect.stringContaining('over rdma'),
  });
  expect((await server.result()) === text).toBe(true);
});
