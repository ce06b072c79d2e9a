// The asking side of `sdp-net stat`. A thread of Node's is asked through this user's folder if it is there, which
// works without /proc. Any other process is found in /proc.
import { existsSync, lstatSync, rmSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import { dirname } from 'node:path';
import { type Entry, entriesOf, isPrivate } from '../../observe/stat/directory.js';
import type { ListenerInfo, ThreadTotals } from '../../observe/stat/snapshot.js';
import { loadError } from '../../platform/binding.js';
import { codedError } from '../../platform/errors.js';
import type { ConnectionInfo } from '../../platform/types.js';
import { type Contact, findSdpProcesses, request, type SdpProcess } from '../host/operator.js';

/** The listeners and connections are objects, but their fields are whatever the thread chose to send. */
export interface ThreadReport {
  pid: number;
  thread: number;
  program?: string;
  /** Why there is nothing to show. */
  error?: string;
  totals?: ThreadTotals;
  listeners: ListenerInfo[];
  connections: ConnectionInfo[];
}

// Room for 200,000 connections.
const MAX_BYTES = 160 * 1024 * 1024;
const MAX_THREADS = 1024;
// The timeout is for silence. A whole answer may take this many times as long.
const TIMEOUTS_PER_ANSWER = 30;
// A new socket refuses connections between bind and listen.
const SETTLED_MS = 1000;
const AT_ONCE = 256;
const SILENT = 'no answer: it is stopped, or its event loop is busy';

async function read(socket: Socket, timeout: number): Promise<string> {
  const giveUp = () => socket.destroy(new Error(SILENT));
  const latest = setTimeout(giveUp, TIMEOUTS_PER_ANSWER * timeout);
  socket.setTimeout(timeout, giveUp).once('close', () => clearTimeout(latest));
  let text = '';
  for await (const chunk of socket.setEncoding('utf8')) {
    text += chunk;
    if (socket.bytesRead > MAX_BYTES) throw new Error('its answer is too long');
  }
  return text;
}

function parse(text: string): Omit<ThreadReport, 'pid' | 'thread'> {
  const lines = text
    .split('\n')
    .filter(Boolean)
    .map((line) => Object(JSON.parse(line)));
  const { program, totals } = lines.at(-1) ?? {};
  if (typeof program !== 'string') throw new Error('its answer was cut short');
  const all = (kind: string) => lines.map((line) => line[kind]).filter((item) => item instanceof Object);
  return { program, totals, listeners: all('listener'), connections: all('connection') };
}

/** Nothing, if the connection was refused: the process has ended. */
function failed(pid: number, thread: number, caught: unknown): ThreadReport[] {
  const { code, message } = caught as NodeJS.ErrnoException;
  if (code === 'ECONNREFUSED') return [];
  const unreadable = caught instanceof SyntaxError ? 'its answer is unreadable' : message;
  return [{ pid, thread, error: code === 'EAGAIN' ? SILENT : unreadable, listeners: [], connections: [] }];
}

async function askByFile({ path, pid, thread, abandoned }: Entry, timeout: number): Promise<ThreadReport[]> {
  try {
    return [{ pid, thread, ...parse(await read(connect(path), timeout)) }];
  } catch (caught) {
    const file = lstatSync(path, { throwIfNoEntry: false });
    if (!file) return [];
    const failure = failed(pid, thread, caught);
    if (failure.length === 0 && (abandoned || Date.now() - file.mtimeMs > SETTLED_MS))
      rmSync(path, { force: true });
    return failure;
  }
}

async function askByContact(found: SdpProcess, contact: Contact, timeout: number): Promise<ThreadReport[]> {
  const { pid, program, listeners } = found;
  const reports: ThreadReport[] = [];
  let thread = 0;
  try {
    const threads = contact.isNode ? (await read(request(contact, 'threads'), timeout)).match(/\d+/g) : [0];
    for (thread of threads?.slice(0, MAX_THREADS).map(Number) ?? []) {
      const answer = parse(await read(request(contact, `stat ${thread}`), timeout));
      reports.push({ pid, thread, ...answer, ...(!contact.isNode && { program, listeners }) });
    }
  } catch (caught) {
    reports.push(...failed(pid, thread, caught));
  }
  return reports;
}

async function askProcess(found: SdpProcess, timeout: number): Promise<ThreadReport[]> {
  const { pid, program, listeners, contacts } = found;
  if (contacts.length === 0) return [{ pid, thread: 0, program, listeners, connections: [] }];
  return (await Promise.all(contacts.map((contact) => askByContact(found, contact, timeout)))).flat();
}

function threadsIn(directory: string): Entry[] {
  if (!existsSync(directory)) return [];
  if (isPrivate(directory)) return entriesOf(directory);
  // The default one is only a second way to find them.
  if (!process.env.SDP_STAT_DIR) return [];
  const remedy = 'Remove it, or set SDP_STAT_DIR to another for your programs and for this command';
  const message = `${directory} is not a directory private to this user, so no process reports there. ${remedy}.`;
  throw codedError('EPERM', message);
}

/** Asks the threads of `pids`, or of every process, and clears away what dead ones have left. */
export async function askThreads(
  directory: string,
  pids: number[],
  timeout: number,
): Promise<ThreadReport[]> {
  const entries = threadsIn(directory).filter(({ pid }) => pids.length === 0 || pids.includes(pid));
  const files = new Set(entries.map(({ path }) => path));
  const isInFolder = ({ statFiles }: SdpProcess) =>
    statFiles.length > 0 && statFiles.every((file) => files.has(file));
  // Whoever names a folder asks for the Node processes that were given the same one.
  const isWanted = ({ contacts, statFiles }: SdpProcess) =>
    !process.env.SDP_STAT_DIR ||
    pids.length > 0 ||
    !contacts[0]?.isNode ||
    statFiles.some((file) => dirname(file) === directory);
  const others = (loadError ? [] : findSdpProcesses(pids)).filter(
    (each) => !isInFolder(each) && isWanted(each),
  );
  const askedOtherwise = new Set(others.flatMap(({ statFiles }) => statFiles));
  const questions = [
    ...entries
      .filter(({ path }) => !askedOtherwise.has(path))
      .map((entry) => () => askByFile(entry, timeout)),
    ...others.map((found) => () => askProcess(found, timeout)),
  ];
  const reports: ThreadReport[] = [];
  for (let first = 0; first < questions.length; first += AT_ONCE) {
    const asked = questions.slice(first, first + AT_ONCE).map((ask) => ask());
    reports.push(...(await Promise.all(asked)).flat());
  }
  return reports.sort((a, b) => a.pid - b.pid || a.thread - b.thread);
}
