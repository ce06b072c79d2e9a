// A socket that was dialled directly has no TCP connection, so no other process could use it. The hooks refuse to
// pass it on, with a bare errno and only after Node has given the socket up. This refuses first, and says why.
import { subscribe } from 'node:diagnostics_channel';
import { codedError } from '../platform/errors.js';
import { type Handle, type NodeProcess, type NodeSocket, streamBeneath } from '../platform/node-internals.js';

const directHandles = new WeakSet<object>();
let isGuarding = false;

export const markDirect = (handle: Handle): void => void directHandles.add(handle);

function refuseIfDirect(given: unknown): void {
  const handle = (given as NodeSocket | null | undefined)?._handle;
  if (!handle || !directHandles.has(streamBeneath(handle))) return;
  const message =
    'A socket that directDial has made cannot be passed to another process, since it has no TCP connection';
  throw codedError('EOPNOTSUPP', message);
}

function guardSend(target: NodeProcess): void {
  const send = target._send;
  if (!send) return;
  target._send = function (message, handle, ...rest) {
    refuseIfDirect(handle);
    return send.call(this, message, handle, ...rest);
  };
}

/** It covers this process's parent, and the children that it starts from now on. */
export function guardDirectSockets(): void {
  if (isGuarding) return;
  isGuarding = true;
  guardSend(process as NodeProcess);
  subscribe('child_process', (message) => {
    const child = (message as { process: Required<NodeProcess> }).process;
    const { spawn } = child;
    child.spawn = (options) => {
      if (Array.isArray(options?.stdio)) options.stdio.forEach(refuseIfDirect);
      const result = spawn.call(child, options);
      guardSend(child);
      return result;
    };
  });
}
