// An SDP connection has no descriptor that another process or thread could use. So that gets one of a pair of TCP
// sockets, and this thread copies between the other and the connection. Unlike a Unix pair, it carries resets.
import { readSync } from 'node:fs';
import net from 'node:net';
import { errno } from '../../platform/errors.js';
import { os } from '../../platform/os-calls.js';
import { clearInterval, setInterval } from '../../platform/timers.js';
import {
  type Handle,
  type NodeSocket,
  newTcpHandle,
  type SocketInternals,
  type TcpStream,
} from '../node-internals.js';
import type { SdpHandle } from '../stream/handle.js';
import { writeGenericOver } from '../stream/write-path.js';
import { distrustEnd, recognize } from './receiver.js';

const PROBE_MS = 1000;
const READ_SIZE = 64 * 1024;

const writeGeneric = writeGenericOver(net.Socket.prototype as NodeSocket);
const relays = new Set<Relay>();

function settleRelays(): void {
  for (const relay of relays) relay.settle();
}

function tcpHandleOn(fd: number): TcpStream {
  const handle = newTcpHandle();
  handle.open(fd);
  return handle;
}

// Paused, so that a read of the handle's last owner can finish first: a socket is often sent from its 'data' listener.
const socketOn = (handle: Handle) =>
  new net.Socket({
    handle,
    allowHalfOpen: true,
    pauseOnCreate: true,
  } as object) as NodeSocket;

class Relay {
  private readonly toPeer: NodeSocket;
  private readonly toReceiver: NodeSocket;
  private readonly fd: number;

  constructor(
    handle: SdpHandle,
    kept: TcpStream,
    private readonly given: TcpStream,
  ) {
    const peerHasEnded = (handle.socket as SocketInternals)._readableState.ended;
    this.fd = kept.fd;
    // Until both directions have ended, so that this process's death is never taken for the peer's end.
    os.setResetOnClose(this.fd, true);
    // To let the process exit would cut off a connection that, on TCP, no longer depends on it.
    handle.ref();
    const toPeer = socketOn(handle);
    const toReceiver = socketOn(kept);
    // So that writableLength counts only what the connection has not taken, which settle() relies on.
    toPeer._writeGeneric = writeGeneric;
    this.toPeer = toPeer;
    this.toReceiver = toReceiver;
    distrustEnd(toReceiver, kept);

    toPeer.on('error', () => toReceiver.destroy());
    toReceiver.on('error', () => this.onReceiverGone());
    toReceiver.on('end', () => this.watchForClose());
    for (const event of ['end', 'finish']) toReceiver.on(event, () => this.allowCloseIfDone());
    toReceiver.on('close', () => {
      relays.delete(this);
      if (relays.size === 0) process.off('exit', settleRelays);
    });
    if (relays.size === 0) process.on('exit', settleRelays);
    relays.add(this);

    if (peerHasEnded) toPeer.push(null);
    toPeer.pipe(toReceiver).pipe(toPeer);
  }

  private allowCloseIfDone(): void {
    if (this.toReceiver.readableEnded && this.toReceiver.writableFinished) os.setResetOnClose(this.fd, false);
  }

  private onReceiverGone(): void {
    if (this.toReceiver.readableEnded) this.toPeer.destroySoon();
    else this.toPeer._reset();
  }

  /** A close looks like a half close until something is sent. A peer that never ends must not keep the relay for ever. */
  private watchForClose(): void {
    const { toReceiver } = this;
    if (toReceiver.writableEnded) return;
    toReceiver.setKeepAlive(true, PROBE_MS);
    const timer = setInterval(() => {
      if (toReceiver.destroyed || os.takeSocketError(this.fd) === 0) return;
      toReceiver.destroy();
      this.onReceiverGone();
    }, PROBE_MS).unref();
    toReceiver.on('close', () => clearInterval(timer));
  }

  /** The process is exiting. Passes on what the receiver has written, and resets the peer unless that was all. */
  settle(): void {
    const { toPeer, toReceiver } = this;
    if (toPeer.destroyed) return;
    this.given.close();
    toReceiver.unpipe();
    const isWhole = toReceiver.readableEnded || (!toReceiver.destroyed && this.copyToEnd());
    if (!isWhole || toPeer.writableLength > 0) toPeer._reset();
  }

  /** False if the end has not come yet, or the connection takes no more. */
  private copyToEnd(): boolean {
    const { toPeer, toReceiver } = this;
    while (toReceiver.readableLength > 0) toPeer.write(toReceiver.read());
    try {
      while (toPeer.writableLength === 0) {
        const chunk = Buffer.allocUnsafe(READ_SIZE);
        const size = readSync(this.fd, chunk);
        if (size === 0) return true;
        toPeer.write(chunk.subarray(0, size));
      }
    } catch {
      // Nothing more to read yet, or a reset.
    }
    return false;
  }
}

/** Takes `handle` from its socket. Gives the TCP handle that now stands for the connection, or an errno. */
export function startRelay(handle: SdpHandle): TcpStream | number {
  const local = handle.connection.address(false);
  const remote = handle.connection.address(true);
  if (!local || !remote) return errno('EBADF');
  // TLS holds state that no descriptor carries.
  if (handle.secured) return errno('ENOTSUP');
  const keptFd = os.openTcpSocket(local.family === 'IPv6');
  if (keptFd < 0) return keptFd;
  const kept = tcpHandleOn(keptFd);
  const givenFd = os.openRelayedSocket(local, remote, handle.mapsIpv4, keptFd);
  if (givenFd < 0) {
    kept.close();
    return givenFd;
  }
  const given = tcpHandleOn(givenFd);
  if (handle.isShutDown) os.shutDownWrites(givenFd);
  new Relay(handle, kept, given);
  recognize(given);
  return given;
}
