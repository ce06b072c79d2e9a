// Follows the kernel's counters of every TCP socket in one network namespace, including those that close meanwhile.
import { closeSync } from 'node:fs';
import { codedError } from '../../platform/errors.js';
import { checked, hostSockets, type TcpSocket } from '../host/binding.js';
import { type Network, socketsOf, uidOf } from '../host/proc.js';
import { type Program, programOf } from '../host/programs.js';

/** One socket. Its counters are those of the survey alone. */
export interface End extends TcpSocket {
  program: Program;
  pid: number | undefined;
  /** It has both opened and closed during the survey. */
  isWhole: boolean;
}

// So that a storm of short connections can't use up the memory. A rate is then too low.
const MAX_SOCKETS = 1_000_000;

export class Sampler {
  private readonly diag: number;
  private readonly closings: number;
  private readonly before = new Map<number, TcpSocket>();
  private readonly ends = new Map<number, End>();
  private readonly programs = new Map<number, Program>();
  private readonly uids: Map<number, number | undefined>;

  constructor(readonly network: Network) {
    this.diag = checked(hostSockets.openDiag(network.namespace, false), 'socket');
    this.closings = hostSockets.openDiag(network.namespace, true);
    this.uids = new Map(network.pids.map((pid) => [pid, uidOf(pid)]));
    const open = this.openSockets();
    for (const socket of open) this.before.set(socket.cookie, socket);
    this.record(open);
    this.findHolders(open, network.pids);
  }

  private openSockets(): TcpSocket[] {
    const open = hostSockets.openTcpSockets(this.diag);
    if (open) return open;
    throw codedError(
      'ENOTSUP',
      "The kernel does not show TCP's counters. Load its module: modprobe tcp_diag",
    );
  }

  private record(sockets: TcpSocket[], areClosed = false): void {
    for (const socket of sockets) {
      const known = this.ends.get(socket.cookie);
      const hasAddresses = socket.listens || socket.remotePort !== 0;
      if (!known && (!hasAddresses || this.ends.size >= MAX_SOCKETS)) continue;
      const start = this.before.get(socket.cookie);
      const program = { name: undefined, uid: socket.inode ? socket.uid : undefined };
      const end = known ?? { ...socket, program, pid: undefined, isWhole: false };
      end.inode ||= socket.inode;
      end.bytes = Math.max(socket.bytes - (start?.bytes ?? 0), 0);
      end.messages = (socket.messages - (start?.messages ?? 0)) >>> 0;
      end.isWhole = areClosed && !start;
      this.ends.set(socket.cookie, end);
    }
  }

  private findHolders(sockets: TcpSocket[], pids: number[]): void {
    const sought = new Map(sockets.map(({ inode, cookie }) => [inode, this.ends.get(cookie)]));
    for (const pid of pids) {
      for (const inode of socketsOf(pid).keys()) {
        const end = sought.get(inode);
        if (!end) continue;
        // Of several holders the latest counts, since a parent such as nginx's only keeps the listener open.
        const program = this.programs.get(pid) ?? programOf(pid);
        this.programs.set(pid, program);
        Object.assign(end, { pid, program });
      }
    }
  }

  /** Call it often: the kernel queues only so many. */
  takeClosings(): void {
    if (this.closings >= 0) this.record(hostSockets.closedTcpSockets(this.closings), true);
  }

  /** `pids` are the processes that the namespace has now. */
  sample(pids: number[]): void {
    for (const pid of pids) if (!this.uids.has(pid)) this.uids.set(pid, uidOf(pid));
    const open = this.openSockets();
    const fresh = open.filter(({ cookie, inode }) => inode !== 0 && !this.ends.get(cookie)?.inode);
    // A short connection is gone in a moment, so the likely holders come first, and unlikely ones not at all.
    const owners = new Set<number | undefined>(fresh.map(({ uid }) => uid));
    const likely = pids.filter((pid) => owners.has(this.uids.get(pid)));
    const isKnown = (pid: number) => Number(this.programs.has(pid));
    this.record(open);
    this.findHolders(
      fresh,
      likely.toSorted((a, b) => isKnown(b) - isKnown(a) || b - a),
    );
  }

  finish(): End[] {
    this.takeClosings();
    for (const fd of [this.diag, this.closings]) if (fd >= 0) closeSync(fd);
    return [...this.ends.values()];
  }
}
