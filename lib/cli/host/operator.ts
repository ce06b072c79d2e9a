// Finds the processes that use sdp-net by the Unix names that they hold, and speaks to them as
// native/socket/operator_server.cc expects. A stranger can't pass for one of them, since /proc names the holder.
import { statSync } from 'node:fs';
import { Socket } from 'node:net';
import type { ListenerInfo } from '../../observe/stat/snapshot.js';
import { checked, hostSockets } from './binding.js';
import {
  allPids,
  isRunning,
  loadedPartOf,
  networksOf,
  procLink,
  procText,
  socketsOf,
  unlessGone,
} from './proc.js';

export interface Contact {
  isNode: boolean;
  namespace: string;
  name: string;
  password: string;
}

export interface SdpProcess {
  pid: number;
  program: string;
  /** Under the library there is none until a connection has been busy. Each copy of the addon has one. */
  contacts: Contact[];
  /** Only under the library. */
  listeners: ListenerInfo[];
  /** Where its threads have bound their socket files, whether or not those are still there. */
  statFiles: string[];
}

// A row of /proc/net/unix from its flags on, which say that it listens. It ends with the inode and the name.
const HELD_NAME =
  / 00010000 \d+ \d+ +(\d+) (@sdp-net\/2\/(?:operator\/\S+|\S+:\d+~)|\/.*\/\d+-\d+-\d+\.sock)$/gm;
const OPERATOR = /^@(sdp-net\/2\/operator\/(\w+)\/\d+)$/;
const LISTENER = /\/([^/]+):(\d+)~$/;

function inspect(pid: number, namespace: string, names: Map<number, string>): SdpProcess[] {
  if (!loadedPartOf(pid)) return [];
  const found: SdpProcess = {
    pid,
    program: procText(pid, 'comm').trim(),
    contacts: [],
    listeners: [],
    statFiles: [],
  };
  for (const [inode, file] of socketsOf(pid)) {
    const held = names.get(inode) ?? '';
    const [, name, kind] = OPERATOR.exec(held) ?? [];
    const [, address, port] = LISTENER.exec(held) ?? [];
    const password = name && unlessGone(() => String(statSync(file, { bigint: true }).mtimeNs));
    if (password) found.contacts.push({ isNode: kind === 'node', namespace, name, password });
    if (address) found.listeners.push({ address, port: Number(port), transports: ['shm', 'tcp'] });
    if (held.startsWith('/')) found.statFiles.push(held);
  }
  return found.contacts.length + found.listeners.length > 0 ? [found] : [];
}

/** Those of `pids`, or all that this user may look into. */
export function findSdpProcesses(pids: number[]): SdpProcess[] {
  return networksOf(pids.length > 0 ? pids : allPids()).flatMap(({ namespace, pids: members }) => {
    const rows = procText(members[0] as number, 'net/unix').matchAll(HELD_NAME);
    const names = new Map(Array.from(rows, ([, inode, name]) => [Number(inode), name as string]));
    return names.size > 0 ? members.flatMap((pid) => inspect(pid, namespace, names)) : [];
  });
}

/** The answer comes on the socket. */
export function request({ namespace, name, password }: Contact, words: string): Socket {
  const socket = new Socket({ fd: checked(hostSockets.connectIn(namespace, name), 'connect') });
  socket.write(`${password} ${words}`);
  return socket;
}

/** For a process that findSdpProcesses() has not found. It continues the words "process PID". */
export function whyUnseen(pid: number): string {
  if (!isRunning(pid)) return 'is not running';
  if (!procLink(pid, 'exe'))
    return 'is not one of yours, or has changed its user or capabilities. Ask as root';
  if (!loadedPartOf(pid)) return 'is not one that has loaded sdp-net';
  return 'has sdp-net, and nothing to show: it has had no busy connection, or has SDP_STAT_DIR=off';
}
