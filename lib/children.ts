// An SDP connection has no descriptor to give to another process. Node's send() does not look: it detaches the
// socket and hands native code a handle of the wrong kind. So each IPC channel checks first.
import { subscribe } from 'node:diagnostics_channel';
import net from 'node:net';
import { cannotLeaveProcess } from './errors.js';
import { activeHandles, type NodeProcess, type NodeSocket, streamBeneath } from './node-internals.js';
import { liveSockets } from './socket-state.js';
import { SdpHandle } from './stream/handle.js';

function refuseIfSdp(value: unknown): void {
  const handle = value instanceof net.Socket && (value as NodeSocket)._handle;
  if (handle && streamBeneath(handle) instanceof SdpHandle) throw cannotLeaveProcess();
}

function guardSend(target: NodeProcess): void {
  const send = target._send;
  if (!send) return;
  target._send = function (message, handle, ...rest) {
    refuseIfSdp(handle);
    const result = send.call(this, message, handle, ...rest);
    // A TCP socket that has gone to the other process is never destroyed here.
    if (handle instanceof net.Socket && !(handle as NodeSocket)._handle)
      liveSockets.delete(handle as NodeSocket);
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
