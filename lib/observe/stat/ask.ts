// The asking side of `sdp-net stat`.
import { existsSync, lstatSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { codedError } from '../../platform/errors.js';
import type { ConnectionInfo } from '../../platform/types.js';
import { type Entry, entriesOf, isPrivate } from './directory.js';
import { findLibraryProcesses, type LibraryProcess } from './library.js';
import type { ListenerInfo, ThreadTotals } from './snapshot.js';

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
// The timeout is for silence. A whole answer may take this many times as long.
const TIMEOUTS_PER_ANSWER = 30;
// A new socket refuses connections between bind and listen.
const SETTLED_MS = 1000;
const AT_ONCE = 256;
const SILENT = 'no answer: it is stopped, or its event loop is busy';

async function read(path: string, timeout: number, password?: string): Promise<string> {
  const socket = connect({ path, timeout, signal: AbortSignal.timeout(TIMEOUTS_PER_ANSWER * timeout) });
  socket.on('timeout', () => socket.destroy(new Error(SILENT)));
  if (password) socket.write(password);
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

function failed(pid: number, thread: number, caught: unknown): ThreadReport {
  const { code, message } = caught as NodeJS.ErrnoException;
  const unreadable = caught instanceof SyntaxError ? 'its answer is unreadable' : message;
  const error = code === 'EAGAIN' || code === 'ABORT_ERR' ? SILENT : unreadable;
  return { pid, thread, error, listeners: [], connections: [] };
}

const isRefusal = (caught: unknown): boolean => (caught as NodeJS.ErrnoException).code === 'ECONNREFUSED';

async function askThread({ path, pid, thread, abandoned }: Entry, timeout: number): Promise<ThreadReport[]> {
  try {
    return [{ pid, thread, ...parse(await read(path, timeout)) }];
  } catch (caught) {
    const file = lstatSync(path, { throwIfNoEntry: false });
    if (!file) return [];
    if (!isRefusal(caught)) return [failed(pid, thread, caught)];
    if (abandoned || Date.now() - file.mtimeMs > SETTLED_MS) rmSync(path, { force: true });
    return [];
  }
}

async function askLibrary({ contact, ...found }: LibraryProcess, timeout: number): Promise<ThreadReport[]> {
  try {
    const answer = contact ? parse(await read(contact.path, timeout, contact.password)) : { connections: [] };
    return [{ thread: 0, ...answer, ...found }];
  } catch (caught) {
    return isRefusal(caught) ? [] : [failed(found.pid, 0, caught)];
  }
}

function threadsIn(directory: string): Entry[] {
  if (!existsSync(directory)) return [];
  if (isPrivate(directory)) return entriesOf(directory);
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
  const threads = threadsIn(directory).filter(({ pid }) => pids.length === 0 || pids.includes(pid));
  const questions = [
    ...threads.map((entry) => () => askThread(entry, timeout)),
    ...findLibraryProcesses(pids).map((found) => () => askLibrary(found, timeout)),
  ];
  const reports: ThreadReport[] = [];
  for (let first = 0; first < questions.length; first += AT_ONCE) {
    const asked = questions.slice(first, first + AT_ONCE).map((ask) => ask());
    reports.push(...(await Promise.all(asked)).flat());
  }
  return reports.sort((a, b) => a.pid - b.pid || a.thread - b.thread);
}
