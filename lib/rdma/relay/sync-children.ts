// spawnSync() stops the loop, and any relay with it. So the child's output goes to a file in memory, which cannot fill
// up, and is sent when the child has finished. Input would have to arrive while the child runs, and is refused.
import childProcess from 'node:child_process';
import { closeSync, fstatSync, readSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import type { Socket } from 'node:net';
import { cannotFeedSyncChild, errnoError } from '../../platform/errors.js';
import { os } from '../../platform/os-calls.js';
import { sdpHandleIn } from './children.js';

const PIECE_SIZE = 1024 * 1024;

type Options = { stdio: unknown[] };

const namesSdp = (argument: unknown): argument is Options => {
  const stdio = (argument as Options | undefined)?.stdio;
  return Array.isArray(stdio) && stdio.some(sdpHandleIn);
};

function sendFile(fd: number, socket: Socket): void {
  const { size } = fstatSync(fd);
  for (let offset = 0; offset < size; offset += PIECE_SIZE) {
    const piece = Buffer.allocUnsafe(Math.min(PIECE_SIZE, size - offset));
    socket.write(piece.subarray(0, readSync(fd, piece, 0, piece.length, offset)));
  }
}

function withOutputFiles(options: Options, run: (options: Options) => unknown): unknown {
  const files = new Map<Socket, number>();
  try {
    const stdio = options.stdio.map((entry, index) => {
      const socket = sdpHandleIn(entry)?.socket;
      if (!socket) return entry;
      if (index !== 1 && index !== 2) throw cannotFeedSyncChild(index);
      const fd = files.get(socket) ?? os.openMemoryFile();
      if (fd < 0) throw errnoError(fd, 'spawnSync');
      files.set(socket, fd);
      return fd;
    });
    return run({ ...options, stdio });
  } finally {
    for (const [socket, fd] of files) {
      sendFile(fd, socket);
      closeSync(fd);
    }
  }
}

export function relayFromSyncChildren(): void {
  for (const name of ['spawnSync', 'execSync', 'execFileSync'] as const) {
    const relaying = new Proxy(childProcess[name], {
      apply(original, self, args: unknown[]) {
        const index = args.findIndex(namesSdp);
        if (index < 0) return Reflect.apply(original, self, args);
        return withOutputFiles(args[index] as Options, (options) =>
          Reflect.apply(original, self, args.with(index, options)),
        );
      },
    });
    Reflect.set(childProcess, name, relaying);
  }
  syncBuiltinESMExports();
}
