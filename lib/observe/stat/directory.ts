// Where `sdp-net stat` finds a user's threads: a Unix socket for each, in a directory that only that user can enter.
// An abstract name would be open to every user of the host.
import { lstatSync, readdirSync, readlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';

export interface Entry {
  path: string;
  pid: number;
  thread: number;
  /** Its process is known to have ended. Of one in another PID namespace, only a refused connection tells. */
  abandoned: boolean;
}

const NAME = /^(\d+)-(\d{1,7})-(\d+)\.sock$/;
// The kernel's limit, which libuv meets by cutting a path short.
const MAX_PATH_BYTES = 107;

/** Not under TMPDIR or XDG_RUNTIME_DIR, on which a service and its owner's shell seldom agree. */
export function statDirectory(): string | undefined {
  const chosen = process.env.SDP_STAT_DIR || `/tmp/sdp-net-${process.geteuid?.()}`;
  return process.platform !== 'linux' || chosen === 'off' ? undefined : resolve(chosen);
}

/** Anyone could have made it first. */
export function isPrivate(directory: string): boolean {
  const found = lstatSync(directory);
  return found.isDirectory() && found.uid === process.geteuid?.() && (found.mode & 0o077) === 0;
}

const pidNamespace = (): string => readlinkSync('/proc/self/ns/pid').replace(/\D/g, '');

export function ownPath(directory: string, thread: number): string | undefined {
  const path = join(directory, `${pidNamespace()}-${process.pid}-${thread}.sock`);
  return Buffer.byteLength(path) <= MAX_PATH_BYTES ? path : undefined;
}

function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}

export function entriesOf(directory: string): Entry[] {
  const ownNamespace = pidNamespace();
  return readdirSync(directory).flatMap((name) => {
    const [, namespace, pid, thread] = NAME.exec(name) ?? [];
    if (!namespace) return [];
    const abandoned = namespace === ownNamespace && hasEnded(Number(pid));
    return { path: join(directory, name), pid: Number(pid), thread: Number(thread), abandoned };
  });
}
