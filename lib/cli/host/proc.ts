// What /proc shows of this host's processes. It shows a process's descriptors only to its user and to root.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';

/** A process may end at any moment, or be another user's. */
export function unlessGone<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export const allPids = (): number[] => readdirSync('/proc').map(Number).filter(Boolean);

export const procText = (pid: number, file: string): string =>
  unlessGone(() => readFileSync(`/proc/${pid}/${file}`, 'utf8')) ?? '';

export const procLink = (pid: number | 'self', file: string): string | undefined =>
  unlessGone(() => readlinkSync(`/proc/${pid}/${file}`));

export function isRunning(pid: number): boolean {
  return /^State:\t[^ZX]/m.test(procText(pid, 'status'));
}

/** The effective one. */
export function uidOf(pid: number): number | undefined {
  const [, uid] = /^Uid:\t\d+\t(\d+)/m.exec(procText(pid, 'status')) ?? [];
  return uid ? Number(uid) : undefined;
}

/** The path of each descriptor that is a socket, by the socket's inode. */
export function socketsOf(pid: number): Map<number, string> {
  const held = (unlessGone(() => readdirSync(`/proc/${pid}/fd`)) ?? []).flatMap((fd) => {
    const [, inode] = /^socket:\[(\d+)]$/.exec(procLink(pid, `fd/${fd}`) ?? '') ?? [];
    return inode ? [[Number(inode), `/proc/${pid}/fd/${fd}`] as const] : [];
  });
  return new Map(held);
}

export interface Network {
  /** As the addon takes it. */
  namespace: string;
  pids: number[];
}

/** The network namespaces of those processes that may be looked into. */
export function networksOf(pids: number[]): Network[] {
  const own = procLink('self', 'ns/net');
  const networks = new Map<string, Network>();
  for (const pid of pids) {
    const id = procLink(pid, 'ns/net');
    if (!id) continue;
    const network = networks.get(id) ?? { namespace: id === own ? '' : `/proc/${pid}/ns/net`, pids: [] };
    networks.set(id, network);
    network.pids.push(pid);
  }
  return [...networks.values()];
}

/** Which part of sdp-net it has loaded, if any. The addon serves a process that has both. */
export function loadedPartOf(pid: number): 'addon' | 'library' | undefined {
  const maps = procText(pid, 'maps');
  if (/\/sdp[_-]net(\.\w+)?\.node/.test(maps)) return 'addon';
  return maps.includes('/libsdp-net.so') ? 'library' : undefined;
}
