// sdp-net capture: keeps processes' streams on TCP, where tcpdump can see them, for as long as it runs.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { codedError } from '../platform/errors.js';
import { EXIT, parseCommand, parsePids, parseSeconds, UsageError } from './arguments.js';
import { requireAddon } from './host/binding.js';
import { type Contact, findSdpProcesses, request, whyUnseen } from './host/operator.js';
import { isRunning, loadedPartOf } from './host/proc.js';
import { tell } from './output.js';

const LOOK_EVERY_MS = 200;

const failure = (pid: number, what: string): Error => codedError('ERR_SDP_CAPTURE', `process ${pid} ${what}`);

/** The capture lasts until the connection closes, so it ends with this command, however that ends. */
async function hold(pid: number, contact: Contact, timeout: number, signal: AbortSignal): Promise<void> {
  const socket = request(contact, 'capture').setTimeout(timeout);
  const refuse = (what: string) => () => socket.destroy(failure(pid, what));
  socket.on('timeout', refuse('gives no answer: it may be stopped')).on('end', refuse('has refused'));
  await once(socket, 'data', { signal }).finally(() => socket.unref());
  socket.setTimeout(0).on('error', () => {});
}

async function capture(pid: number, timeout: number, signal: AbortSignal): Promise<void> {
  const held = new Set<string>();
  // A process has nothing to ask until it has had a busy connection, and has another after an exec.
  for (let isFirst = true; isRunning(pid); isFirst = false) {
    const contacts = findSdpProcesses([pid])[0]?.contacts.filter(({ name }) => !held.has(name)) ?? [];
    if (isFirst && contacts.length === 0) tell(`process ${pid} ${whyUnseen(pid)}. Waiting for it`);
    for (const contact of contacts) {
      await hold(pid, contact, timeout, signal);
      if (held.add(contact.name).size === 1)
        tell(`capturing process ${pid}: its streams use TCP until this is interrupted`);
    }
    await sleep(LOOK_EVERY_MS, undefined, { signal });
  }
  tell(`process ${pid} has ended`);
}

export async function main(args: string[]): Promise<number> {
  const { values, positionals } = parseCommand(args, ['timeout']);
  const pids = parsePids(positionals);
  const timeout = parseSeconds('--timeout', values.timeout ?? '5');
  if (pids.length === 0) throw new UsageError('Expected the PID of a process');
  requireAddon('capture');
  for (const pid of pids) if (!loadedPartOf(pid)) throw failure(pid, whyUnseen(pid));

  const stop = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(name, () => stop.abort());
  try {
    await Promise.all(pids.map((pid) => capture(pid, timeout, stop.signal)));
  } catch (error) {
    if (!stop.signal.aborted) throw error;
    tell('the capture has ended. Each stream moves to SDP again once it is busy');
  } finally {
    stop.abort();
  }
  return EXIT.ok;
}
