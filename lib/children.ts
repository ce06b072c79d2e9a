// An SDP connection has no descriptor to give to another process. Node's send() does not look: it detaches the
// socket and hands native code a handle of the wrong kind. So each IPC channel checks first.
import { subscribe } from 'node:diagnostics_channel';
import { cannotLeaveProcess } from './errors.js';
import { activeHandles, type NodeProcess, type NodeSocket } from './node-internals.js';
import { liveSockets, peekState } from './socket-state.js';

function refuseIfSdp(value: unknown): void {
  for (let socket = value as NodeSocket | null; socket; socket = socket._parent) {
    if (socket._handle && peekState(socket)?.handle) throw cannotLeaveProcess();
  }
}

function guardSend(target: NodeProcess): void {
  const send = target._send;
  if (!send) return;
  target._send = function (message, handle, ...rest) {
    refuseIfSdp(handle);
    const result = send.call(this, message, handle, ...rest);
    // A TCP socket that has gone to the other process is never destroyed here.
    if (handle && !(handle as NodeSocket)._handle) liveSockets.delete(handle as NodeSocket);
    return result;
  };
}

function guardSpawn(child: NodeProcess): void {
  child.spawn = (options) => {
    delete child.spawn;
    if (Array.isArray(options?.stdio)) options.stdio.forEach(refuseIfSdp);
    const result = (child as Required<NodeProcess>).spawn(options);
    guardSend(child);
    return result;
  };
}

export function guardChildProcesses(): void {
  for (const target of [process, ...activeHandles()]) guardSend(target as NodeProcess);
  subscribe('child_process', (message) => guardSpawn((message as { process: NodeProcess }).process));
}
