// One guest: Debian's kernel under QEMU. Its links are Unix sockets, so no packet reaches a network.
import { spawn } from 'node:child_process';
import { on } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { createInterface } from 'node:readline';
import { project } from '../children/host.mjs';
import { kernel, writeInitramfs } from './kernel.mjs';

/** A /dev/kvm with no VT-x or AMD-V behind it (PVM, in some clouds) hangs on a stock kernel. */
function kvmWorks() {
  try {
    fs.accessSync('/dev/kvm', fs.constants.R_OK | fs.constants.W_OK);
  } catch {
    return false;
  }
  return /\b(vmx|svm)\b/.test(fs.readFileSync('/proc/cpuinfo', 'utf8'));
}

/** Starts guest 1 or 2. Its agent speaks on the standard input and output of the returned process. */
export function startGuest(number, { work, shared, cpus, memoryMiB }) {
  const dir = path.join(work, `guest${number}`);
  const initrd = writeInitramfs(dir, {
    NUMBER: number,
    KERNEL: fs.realpathSync(kernel),
    NODE: process.execPath,
    PROJECT: project,
    SHARED: shared,
  });
  const link = (n) => [
    '-netdev',
    `dgram,id=eth${n},local.type=unix,local.path=${work}/eth${n}-${number},` +
      `remote.type=unix,remote.path=${work}/eth${n}-${3 - number}`,
    '-device',
    `virtio-net,netdev=eth${n},mac=52:54:00:00:0${n}:0${number},host_mtu=4200,romfile=`,
  ];
  const args = [
    ['-nodefaults', '-no-reboot', '-display', 'none', '-smp', cpus, '-m', memoryMiB],
    // QEMU takes the first accelerator that starts.
    kvmWorks() ? ['-accel', 'kvm'] : [],
    ['-accel', 'tcg', '-cpu', 'max'],
    ['-kernel', path.join(kernel, 'vmlinuz'), '-initrd', initrd, '-serial', `file:${dir}/console`],
    ['-append', 'console=ttyS0 quiet panic=-1 mitigations=off no_timer_check cryptomgr.notests'],
    ['-qmp', `unix:${dir}/monitor,server=on,wait=off`],
    ['-device', 'virtio-serial', '-chardev', 'stdio,id=agent,signal=off'],
    ['-device', 'virtserialport,chardev=agent,nr=1'],
    ['-virtfs', 'local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap'],
    ['-virtfs', `local,path=${shared},mount_tag=shared,security_model=none`],
    link(0),
    link(1),
  ].flat();
  // However this process ends, the guest ends with it.
  const child = spawn('setpriv', ['--pdeathsig', 'KILL', 'qemu-system-x86_64', ...args]);
  return { child, consoleFile: `${dir}/console`, monitor: `${dir}/monitor` };
}

/** Runs one command of QEMU's machine protocol. */
export async function monitorCommand(monitor, execute, args) {
  const socket = net.connect(monitor);
  try {
    socket.write(JSON.stringify({ execute: 'qmp_capabilities' }));
    socket.write(JSON.stringify({ execute, arguments: args, id: execute }));
    for await (const [line] of on(createInterface({ input: socket }), 'line', { close: ['close'] })) {
      const { id, error } = JSON.parse(line);
      if (error) throw new Error(`QEMU ${execute}: ${error.desc}`);
      if (id === execute) return;
    }
    throw new Error(`QEMU ended during ${execute}`);
  } finally {
    socket.destroy();
  }
}
