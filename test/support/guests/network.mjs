import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { promisify } from 'node:util';
import { siwModule } from './kernel.mjs';
import { monitorCommand } from './qemu.mjs';

/** The links between two guests: eth0, which has the device rxe0, and eth1, which has none. */
export class Network {
  #hosts;
  #layout;
  #captures = new Set();

  constructor(hosts, layout) {
    this.#hosts = hosts;
    this.#layout = layout;
  }

  /** Records both directions of a link, outside the guests, until `stop`. */
  async capture(link = 'eth0') {
    const [{ monitor }] = this.#layout.hosts;
    const id = `capture-${randomUUID()}`;
    const file = path.join(this.#layout.shared, `${id}.pcap`);
    await monitorCommand(monitor, 'object-add', { 'qom-type': 'filter-dump', id, netdev: link, file });
    const capture = {
      file,
      stop: async () => {
        if (this.#captures.delete(capture)) await monitorCommand(monitor, 'object-del', { id });
        return file;
      },
      /** Stops, and returns what tshark prints of the capture. */
      tshark: async (...args) => {
        const options = { maxBuffer: 2 ** 28 };
        return (await promisify(execFile)('tshark', ['-r', await capture.stop(), ...args], options)).stdout;
      },
    };
    this.#captures.add(capture);
    return capture;
  }

  /**
   * Pulls host a's eth0 cable, or puts it back. `ip link set down` would also take the routes away, and a
   * Soft-RoCE that has once sent with no route makes no more connections.
   */
  async setCable(up) {
    await monitorCommand(this.#layout.hosts[0].monitor, 'set_link', { name: 'eth0', up });
  }

  /** Gives a host's eth1 the soft iWARP device siw0. */
  async addIwarp(host) {
    await host.run(`[ -d /sys/module/siw ] || { modprobe -a crc32c_generic libcrc32c && insmod '${siwModule}'; }
      rdma link add siw0 type siw netdev eth1`);
  }

  /** Call before adding or removing a device: Soft-RoCE's removal waits for each process that has it open. */
  async endKeptProcesses() {
    await Promise.all(this.#hosts.map((host) => host.killAll({ keptToo: true })));
  }

  /** Undoes changes to links, addresses, queueing, nftables and devices. Ends all processes first. */
  async restore() {
    for (const capture of this.#captures) await capture.stop();
    await this.setCable(true);
    await Promise.all(this.#hosts.map((host) => host.killAll()));
    await Promise.all(
      this.#hosts.map((host, i) => host.run(['sh', 'test/support/guests/inside/network', i + 1])),
    );
  }
}
