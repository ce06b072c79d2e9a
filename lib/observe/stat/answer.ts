// The watched thread's side of `sdp-net stat`. It reads nothing: whoever connects is sent a snapshot, as lines of JSON.
// It uses bare handles, so that cluster, tracers and node:net's diagnostics channels see no server or socket of ours.
import { mkdirSync, rmSync, writeSync } from 'node:fs';
import { basename } from 'node:path';
import { setTimeout } from 'node:timers';
import { threadId } from 'node:worker_threads';
import { scriptPath } from '../../config/program.js';
import { debug } from '../../platform/channels.js';
import { createServerHandle, type TcpHandle } from '../../platform/node-internals.js';
import { keepTrafficFile } from '../traffic-file.js';
import { entriesOf, isPrivate, ownPath, statDirectory } from './directory.js';
import { snapshot } from './snapshot.js';

const LINES_PER_TURN = 100;
const GIVE_UP_MS = 5000;
const BACKLOG = 8;

/** A little at a time, and with no write request, which a reader that stalls would turn into a hold on the loop. */
function answer(client: TcpHandle): void {
  const lines = snapshot(basename(scriptPath() ?? process.title));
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

let started = false;

/** Called for each connection and listener. A program must run the same whether or not this works. */
export function becomeVisible(): void {
  if (started) return;
  started = true;
  try {
    if (process.env.SDP_NET_TRAFFIC_FILES) keepTrafficFile(process.env.SDP_NET_TRAFFIC_FILES);
    const directory = statDirectory();
    if (directory) listen(directory);
  } catch (error) {
    debug('hidden from `sdp-net stat`: %s', (error as Error).message);
  }
}
