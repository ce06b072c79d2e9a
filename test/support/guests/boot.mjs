// Brings up two hosts, and offers each one's agent on a Unix socket, where other processes can reach it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { project } from '../children/host.mjs';
import { prepareKernel } from './kernel.mjs';
import { startGuest } from './qemu.mjs';

const BOOT_LIMIT_MS = 240_000;

/** Why there can be no RDMA hosts here, and what to do about it; undefined if there can. */
export function whyUnavailable() {
  const reason = process.env.SDP_TEST_ADDRESS ? undefined : prepareKernel();
  return reason && `${reason}. Run .ci/install to get what Soft-RoCE needs.`;
}

function guest(number, options) {
  const { child, consoleFile, monitor } = startGuest(number, options);
  const second = { address: `198.51.100.${number}`, address6: `fd00:1::${number}` };
  const facts = { address: `192.0.2.${number}`, address6: `fd00::${number}`, second, monitor, number };
  return { child, consoleFile, facts };
}

function thisMachine() {
  const child = spawn(process.execPath, [path.join(project, 'test/support/guests/inside/agent.cjs')]);
  return { child, facts: { address: process.env.SDP_TEST_ADDRESS, address6: process.env.SDP_TEST_ADDRESS6 } };
}

/** Resolves once the agent is up. Whole lines pass each way; a client picks out its own by id. */
function serveAgent({ child, consoleFile }, socketPath) {
  const clients = new Set();
  const server = net.createServer((client) => {
    clients.add(client.on('close', () => clients.delete(client)));
    createInterface({ input: client })
      .on('line', (line) => child.stdin.write(`${line}\n`))
      .on('error', () => client.destroy());
  });
  server.listen(socketPath);

  let stderr = '';
  child.stderr.on('data', (text) => {
    stderr += text;
  });
  // The 'close' below reports the death.
  child.stdin.on('error', () => {});
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => child.kill('SIGKILL'), BOOT_LIMIT_MS);
    createInterface({ input: child.stdout })
      .once('line', () => resolve(clearTimeout(timer)))
      .on('line', (line) => {
        for (const client of clients) client.write(`${line}\n`);
      });
    child.once('close', (status, signal) => {
      const log = consoleFile && fs.existsSync(consoleFile) ? fs.readFileSync(consoleFile, 'utf8') : '';
      const died = `the host ended (${signal ?? status})\n${stderr}${log.slice(-6000)}`;
      clearTimeout(timer);
      server.close();
      for (const client of clients) client.end(`${JSON.stringify({ died })}\n`);
      reject(new Error(died));
    });
  });
}

/** Returns `layout`, plain data for `attach`, and `shutdown`. */
export async function boot({ cpus = 1, memoryMiB = 2048 } = {}) {
  const reason = whyUnavailable();
  if (reason) throw new Error(`No RDMA hosts: ${reason}`);

  const work = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'sdp-rxe-')));
  const removeWork = () => fs.rmSync(work, { recursive: true, force: true });
  process.once('exit', removeWork);
  const shared = path.join(work, 'shared');
  fs.mkdirSync(shared);
  // A guest's ordinary user may write here. The parent keeps this machine's other users out.
  fs.chmodSync(shared, 0o777);

  const real = Boolean(process.env.SDP_TEST_ADDRESS);
  const machines = [1, 2].map((n) => (real ? thisMachine() : guest(n, { work, shared, cpus, memoryMiB })));
  const closed = machines.map(({ child }) => once(child, 'close'));
  const hosts = machines.map(({ facts }, i) => ({ ...facts, name: 'ab'[i], agent: `${work}/agent${i}` }));

  async function shutdown() {
    for (const { child } of machines) real ? child.stdin.end() : child.kill('SIGKILL');
    await Promise.allSettled(closed);
    process.off('exit', removeWork);
    removeWork();
  }

  try {
    await Promise.all(machines.map((machine, i) => serveAgent(machine, hosts[i].agent)));
  } catch (error) {
    await shutdown();
    throw error;
  }
  return { layout: { hosts, shared, real }, shutdown };
}
