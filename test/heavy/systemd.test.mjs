// The steps of docs/rolling-out.md, under a systemd of the test's own.
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { scratch } from '../cli/cli.mjs';
import { freePort } from '../library/support.mjs';
import { local, needs, project, until } from '../support/index.mjs';
import { startClient } from '../support/scenarios/cluster.mjs';

const SYSTEMD = '/lib/systemd/systemd';
const APP = `const [, , instance, port] = process.argv;
  require('node:net').createServer((socket) => socket.once('data', () => socket.end(instance + ' ' + port))).listen(port, '127.0.0.1');`;

/** It has its own cgroup, /run and units, and so touches nothing of the machine's. */
async function startSystemd(home) {
  const [, mountPoint] = readFileSync('/proc/mounts', 'utf8').match(/^\S+ (\S+) cgroup2 /m);
  const cgroup = `${mountPoint}/sdp-net-systemd-${process.pid}`;
  mkdirSync(cgroup);
  const env = { XDG_RUNTIME_DIR: `${home}/run`, XDG_CONFIG_HOME: home, HOME: home };
  mkdirSync(env.XDG_RUNTIME_DIR, { mode: 0o700 });
  const inside = `mount -t tmpfs none /run && mkdir -p /run/systemd/system && mount -t cgroup2 none /sys/fs/cgroup && exec ${SYSTEMD} --user --unit=test.target`;
  const manager = local.spawn(
    `echo $$ >${cgroup}/cgroup.procs && exec unshare --mount --cgroup sh -c '${inside}'`,
    { env },
  );
  const systemctl = (...args) =>
    local.run(['systemctl', '--user', ...args], {
      env,
      under: ['nsenter', `--mount=/proc/${manager.pid}/ns/mnt`],
    });
  onTestFinished(async () => {
    writeFileSync(`${cgroup}/cgroup.kill`, '1');
    await until(() => readFileSync(`${cgroup}/cgroup.events`, 'utf8').includes('populated 0'));
    await local.run(['find', cgroup, '-depth', '-type', 'd', '-delete']);
  });
  await until(() => existsSync(`${env.XDG_RUNTIME_DIR}/systemd/private`));
  return systemctl;
}

test('a drop-in rolls out to one instance, then to all, and back', async (context) => {
  needs(context, process.getuid() === 0 && existsSync(SYSTEMD), 'it needs root and systemd');
  const home = scratch();
  const units = `${home}/systemd/user`;
  const put = (file, text) => {
    mkdirSync(dirname(`${units}/${file}`), { recursive: true });
    writeFileSync(`${units}/${file}`, text);
  };
  const ports = [await freePort(), await freePort()];
  const [first, second] = ports.map((port) => `api@${port}`);
  writeFileSync(`${home}/api.js`, APP);
  put('test.target', '[Unit]\nDefaultDependencies=no');
  put(
    'api@.service',
    `[Unit]\nDefaultDependencies=no\n[Service]\nWorkingDirectory=${project}\nExecStart=${process.execPath} ${home}/api.js api %i`,
  );
  const systemctl = await startSystemd(home);
  const clients = ports.map((port) =>
    startClient(local, { host: '127.0.0.1', port, sdp: { fallbackDelay: 20_000 } }),
  );
  async function restart(...names) {
    await systemctl('daemon-reload');
    await systemctl('restart', ...names);
    const answer = async (client) => Object.keys(await client.ask(1))[0].match(/^(\w+) api$/)?.[1];
    for (const client of clients) await until(() => answer(client));
    return Promise.all(clients.map(answer));
  }
  const dropIn =
    '[Service]\nEnvironment="NODE_OPTIONS=--require sdp-net/register" SDP_ALLOW_USERS=www-data\n';

  expect(await restart(first, second)).toEqual(['tcp', 'tcp']);
  put(`${first}.service.d/sdp-net.conf`, dropIn);
  expect(await restart(first)).toEqual(['shm', 'tcp']);
  renameSync(`${units}/${first}.service.d`, `${units}/api@.service.d`);
  expect(await restart('api@*')).toEqual(['shm', 'shm']);
  put('api@.service.d/sdp-net.conf', `${dropIn}Environment=SDP_DISABLE=1\n`);
  expect(await restart('api@*')).toEqual(['tcp', 'tcp']);
  put('api@.service.d/sdp-net.conf', dropIn);
  expect(await restart('api@*')).toEqual(['shm', 'shm']);
  await local.run(['rm', `${units}/api@.service.d/sdp-net.conf`]);
  expect(await restart('api@*')).toEqual(['tcp', 'tcp']);
});
