// Which program a process runs, and whether sdp-net can divert its calls.
import { closeSync, openSync, readSync } from 'node:fs';
import { basename } from 'node:path';
import { hostSockets } from './binding.js';
import { allPids, loadedPartOf, procLink, procText, socketsOf, uidOf, unlessGone } from './proc.js';

export interface Program {
  /** Undefined if this user may not look into the process, or it had let go of its socket. */
  name: string | undefined;
  uid: number | undefined;
  isNode?: boolean;
  hasSdpNet?: boolean;
  /** It sees every other user as one and the same, as under systemd's PrivateUsers=. */
  hasOwnUsers?: boolean;
  /** Why its calls would pass the library by. It continues the program's name. */
  obstacle?: string | undefined;
}

const NODE_FLAG_WITH_VALUE = /^(-r|--require|--import|--loader|-e|--eval|-p|--print|-C|--conditions)$/;
const ELF = { headersAt: 32, headerSize: 54, headerCount: 56, interpreter: 3 };
// Go's linker puts a note of this name and type near the start of every program.
const GO_NOTE = Buffer.from('\x04\0\0\0Go\0\0', 'latin1');

function obstacleOf(pid: number): string | undefined {
  const start = Buffer.alloc(64 * 1024);
  const file = openSync(`/proc/${pid}/exe`, 'r');
  readSync(file, start);
  closeSync(file);
  if (start.includes(GO_NOTE)) return 'is written in Go, which makes its own system calls';
  const types = Array.from({ length: start.readUInt16LE(ELF.headerCount) }, (_, index) =>
    start.readUInt32LE(start.readUInt32LE(ELF.headersAt) + index * start.readUInt16LE(ELF.headerSize)),
  );
  const maps = procText(pid, 'maps');
  // A program may have been started by way of the loader itself.
  if (!types.includes(ELF.interpreter) && !/\/libc[.-]/.test(maps)) return 'is linked statically';
  return maps.includes('[io_uring]') ? 'uses io_uring' : undefined;
}

/** The script's name, or the title that the program has given itself. */
function nameOfNode(pid: number): string {
  const [title = 'node', ...args] = procText(pid, 'cmdline').split('\0').filter(Boolean);
  const script = args.find(
    (word, at) => !word.startsWith('-') && !NODE_FLAG_WITH_VALUE.test(args[at - 1] ?? ''),
  );
  return basename(script ?? title);
}

export function programOf(pid: number): Program {
  const isNode = /\/node(js)?( \(deleted\))?$/.test(procLink(pid, 'exe') ?? '');
  return {
    name: isNode ? nameOfNode(pid) : procText(pid, 'comm').trim(),
    uid: uidOf(pid),
    isNode,
    hasSdpNet: loadedPartOf(pid) !== undefined,
    hasOwnUsers: procLink(pid, 'ns/user') !== procLink('self', 'ns/user'),
    obstacle: isNode ? undefined : unlessGone(() => obstacleOf(pid)),
  };
}

export function programListeningOn(port: number | undefined): Program | undefined {
  const diag = hostSockets.openDiag('', false);
  if (diag < 0) return undefined;
  const listener = hostSockets
    .openTcpSockets(diag)
    ?.find(({ listens, localPort }) => listens && localPort === port);
  closeSync(diag);
  const pid = listener && allPids().findLast((each) => socketsOf(each).has(listener.inode));
  return pid ? programOf(pid) : undefined;
}

export const userNameOf = (uid: number): string => hostSockets.userName(uid) ?? String(uid);
