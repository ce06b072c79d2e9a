// Real PM2, with a daemon of each test's own, and its update checks off.
import { rmSync, symlinkSync, writeFileSync } from 'node:fs';
import plain from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { cli, scratch } from '../cli/cli.mjs';
import { listen, local, project, until } from '../support/index.mjs';
import { QUIET_PM2 } from '../support/programs.mjs';
import { startClient } from '../support/scenarios/cluster.mjs';

const PM2 = `${project}/node_modules/pm2/bin/pm2`;
const host = '127.0.0.1';
const APP = `
  const answer = (socket) => socket.end(process.env.NODE_APP_INSTANCE + ' ' + socket.localPort);
  const server = require('node:net').createServer((socket) => socket.once('data', () => answer(socket)));
  server.listen(process.env.PORT, '${host}');
  // Node's primary never closes a connection that was on its way to a worker that simply exits.
  process.on('SIGINT', () => require('node:cluster').worker.disconnect());
  process.on('disconnect', () => process.exit());`;

async function setUp() {
  const home = scratch();
  const { server, port } = await listen(plain.createServer());
  server.close();
  const env = {
    PM2_HOME: home,
    ...QUIET_PM2,
    SDP_STAT_DIR: `${home}/stat`,
    PORT: port,
  };
  const pm2 = (...args) => local.run([process.execPath, PM2, ...args], { env });
  onTestFinished(() => pm2('kill'));
  writeFileSync(`${home}/api.js`, APP);
  return { home, port, env, pm2, client: startClient(local, { host, port, sdp: { fallbackDelay: 20_000 } }) };
}

test("workers form a group, reload without a loss, and go by their script's name", async () => {
  const { home, env, pm2, client } = await setUp();
  // Only the rule for the script keeps it off TCP, and only the app's own variable names the file.
  writeFileSync(`${home}/rules`, 'use both server api.js *:*\nuse tcp server * *:*');
  const app = {
    script: `${home}/api.js`,
    exec_mode: 'cluster',
    instances: 3,
    node_args: `--require ${project}/dist/register.js`,
    env: { SDP_RULES: `${home}/rules`, SDP_TRANSPORTS: 'shm,tcp' },
  };
  writeFileSync(`${home}/ecosystem.json`, JSON.stringify({ apps: [app] }));
  await pm2('start', `${home}/ecosystem.json`);
  const workers = ['shm 0', 'shm 1', 'shm 2'];
  await client.meet(workers);

  const [reports] = (await cli(['stat', '--json'], { env })).messages;
  expect(reports.map(({ program }) => program)).toEqual(Array(3).fill('api.js'));
  expect(Object.keys(await client.during(8, () => pm2('reload', 'api'))).sort()).toEqual(workers);

  writeFileSync(`${home}/rules`, 'use tcp server api.js *:*');
  await pm2('reload', 'api');
  expect(Object.keys(await client.ask(6)).filter((outcome) => !outcome.startsWith('tcp'))).toEqual([]);
});

test("in fork mode too, a process goes by its script's name", async () => {
  const { home, env, client, pm2 } = await setUp();
  await pm2('ping');
  await cli(['run', '--', PM2, 'start', `${home}/api.js`], { env });
  await until(async () => (await client.ask(1))['shm 0']);
  expect((await cli(['stat', '--json'], { env })).messages).toMatchObject([[{ program: 'api.js' }]]);
});

test('`run` says when the daemon lacks the preload, and its cure works', async () => {
  const { home, env, pm2, client } = await setUp();
  await pm2('ping');
  const run = (...args) => cli(['run', '--', PM2, ...args], { env });
  expect((await run('start', `${home}/api.js`, '-i', '2')).stderr).toContain('sdp-net run pm2 update');
  await client.meet(['tcp 0', 'tcp 1']);
  expect(await run('update')).toMatchObject({ status: 0 });
  await client.meet(['shm 0', 'shm 1']);
  expect(await run('reload', 'api')).toMatchObject({ status: 0, stderr: '' });
});

test('the steps of docs/rolling-out.md: one worker, all, off, and away', async () => {
  const { home, pm2, client } = await setUp();
  const installed = `${home}/sdp-net`;
  symlinkSync(project, installed);
  const preload = ['--require', `${installed}/dist/register.js`];
  const api = { name: 'api', script: `${home}/api.js`, exec_mode: 'cluster', instances: 2 };
  const apply = (command, ...apps) => {
    writeFileSync(`${home}/ecosystem.json`, JSON.stringify({ apps }));
    return pm2(command, `${home}/ecosystem.json`, '--update-env');
  };
  const outcomes = async () => Object.keys(await client.ask(12)).sort();
  await apply('start', api);
  await client.meet(['tcp 0', 'tcp 1']);

  await apply('startOrReload', api, { ...api, name: 'api-sdp', instances: 1, node_args: preload });
  await client.meet(['tcp 0', 'tcp 1', 'shm 0']);
  await pm2('delete', 'api-sdp');
  await apply('reload', { ...api, node_args: preload });
  expect(await outcomes()).toEqual(['shm 0', 'shm 1']);

  await apply('reload', { ...api, node_args: preload, env: { SDP_DISABLE: '1' } });
  expect(await outcomes()).toEqual(['tcp 0', 'tcp 1']);
  await apply('reload', { ...api, node_args: preload, env: { SDP_DISABLE: '0' } });
  expect(await outcomes()).toEqual(['shm 0', 'shm 1']);

  await apply('reload', { ...api, node_args: [] });
  rmSync(installed);
  await pm2('reload', 'api');
  expect(await outcomes()).toEqual(['tcp 0', 'tcp 1']);
});
