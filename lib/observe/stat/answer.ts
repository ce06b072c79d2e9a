// The watched thread's side of `sdp-net stat`: each asker is sent a snapshot, as lines of JSON. An asker comes through
// a socket in the user's folder, or through the addon, which has checked its password.
// This uses bare handles, so that cluster, tracers and node:net's diagnostics channels see no server or socket of ours.
import { mkdirSync, rmSync, writeSync } from 'node:fs';
import { threadId } from 'node:worker_threads';
import { programName } from '../../config/program.js';
import { debug } from '../../platform/channels.js';
import { joinListeners, joins, newToken } from '../../platform/joins.js';
import { createServerHandle, type TcpHandle } from '../../platform/node-internals.js';
import { unavailable } from '../../platform/node-support.js';
import { setTimeout } from '../../platform/timers.js';
import { entriesOf, isPrivate, ownPath, statDirectory } from './directory.js';
import { snapshot } from './snapshot.js';

const LINES_PER_TURN = 100;
const GIVE_UP_MS = 5000;
const BACKLOG = 8;

/** A little at a time, and with no write request, which a reader that stalls would turn into a hold on the loop. */
function answer(client: TcpHandle): void {
  const lines = snapshot(programName());
  let unsent = Buffer.alloc(0);
  let progressedAt = performance.now();
  const writeSome = (): boolean => {
    if (unsent.length === 0) {
      let text = '';
      for (let count = 0; count < LINES_PER_TURN; count++) text += lines.next().value ?? '';
      if (!text) return false;
      unsent = Buffer.from(text);
    }
    unsent = unsent.subarray(writeSync(client.fd, unsent));
    progressedAt = performance.now();
    return true;
  };
  const step = (): void => {
    let more: boolean;
    try {
      more = writeSome();
    } catch (error) {
      more =
        (error as NodeJS.ErrnoException).code === 'EAGAIN' && performance.now() < progressedAt + GIVE_UP_MS;
    }
    if (more) setTimeout(step, 1).unref();
    else client.close();
  };
  client.unref();
  step();
}

function listen(directory: string): void {
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  if (!isPrivate(directory)) throw new Error(`${directory} is not private to this user`);
  const path = ownPath(directory, threadId);
  if (!path) throw new Error(`${directory} is too long a path for a Unix socket`);
  // No signal is caught to tidy up, so each start clears what killed processes have left.
  for (const entry of entriesOf(directory)) {
    if (entry.abandoned || entry.path === path) rmSync(entry.path, { force: true });
  }
  const server = createServerHandle(path, -1, -1);
  if (typeof server === 'number') throw new Error(`binding ${path} failed with ${server}`);
  server.onconnection = (status, client) => {
    if (status === 0) answer(client as TcpHandle);
  };
  server.listen(BACKLOG);
  server.unref();
  // Closing removes the file.
  process.once('exit', () => server.close());
}

function answerThroughAddon(): void {
  const token = newToken();
  joinListeners.set(token, {
    onEvent() {
      const fd = joins.takeAsker();
      const client = fd < 0 ? fd : createServerHandle('', 0, -1, fd);
      if (typeof client !== 'number') answer(client);
    },
  });
  joins.reportToOperators(threadId, token);
}

let started = false;

/** Called for each connection and listener. A program must run the same whether or not this works. */
export function becomeVisible(): void {
  if (started) return;
  started = true;
  try {
    const directory = statDirectory();
    if (directory && !unavailable) answerThroughAddon();
    if (directory) listen(directory);
  } catch (error) {
    debug('hidden from `sdp-net stat`: %s', (error as Error).message);
  }
}
