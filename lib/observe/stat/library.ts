// Finds the processes under libsdp-net.so, by the abstract names that they hold. /proc shows a process's descriptors
// only to its user and to root, so a stranger can't pass for one of them.
import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import type { ListenerInfo } from './snapshot.js';

export interface LibraryProcess {
  pid: number;
  program: string;
  /** Where it answers, once one of its connections has been busy, and what it must be told first. */
  contact: { path: string; password: string } | undefined;
  listeners: ListenerInfo[];
}

// The last two columns of /proc/net/unix: the inode and the name.
const HELD_NAME = / (\d+) @(sdp-net\/2\/(?:stat\/\d+|\S+:\d+~))$/gm;
const LISTENER = /\/([^/]+):(\d+)~$/;

/** A process may end at any moment, or be another user's. */
function unlessGone<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function inspect(pid: number, names: Map<string, string>): LibraryProcess[] {
  if (!readFileSync(`/proc/${pid}/maps`, 'latin1').includes('/libsdp-net.so')) return [];
  const held = readdirSync(`/proc/${pid}/fd`).flatMap((fd) => {
    const file = `/proc/${pid}/fd/${fd}`;
    const name = names.get(unlessGone(() => readlinkSync(file)) ?? '');
    return name ? [{ file, name }] : [];
  });
  if (held.length === 0) return [];
  const listeners = held.flatMap(({ name }): ListenerInfo[] => {
    const [, address, port] = LISTENER.exec(name) ?? [];
    return address ? [{ address, port: Number(port), transports: ['shm', 'tcp'] }] : [];
  });
  const own = held.find(({ name }) => !LISTENER.test(name));
  const contact = own && {
    path: `\0${own.name}`,
    password: `${statSync(own.file, { bigint: true }).mtimeNs}`,
  };
  const program = readFileSync(`/proc/${pid}/comm`, 'utf8').trim();
  return [{ pid, program, contact, listeners }];
}

/** Those of `pids`, or all. */
export function findLibraryProcesses(pids: number[]): LibraryProcess[] {
  const rows = (unlessGone(() => readFileSync('/proc/net/unix', 'latin1')) ?? '').matchAll(HELD_NAME);
  const names = new Map(Array.from(rows, ([, inode, name]) => [`socket:[${inode}]`, name as string]));
  if (names.size === 0) return [];
  const wanted = pids.length > 0 ? pids : readdirSync('/proc').map(Number).filter(Boolean);
  return wanted.flatMap((pid) => unlessGone(() => inspect(pid, names)) ?? []);
}
