// The accepted connections of one listener that wait to join before the program sees them.
import { kOwner, type NodeServer, type TcpHandle } from '../../platform/node-internals.js';
import type { Holder, Join } from '../join.js';

type OnRelease = (isWanted: boolean) => void;

/**
 * It counts as one of the server's connections. So a cluster's worker refuses the primary's next one at maxConnections,
 * where it would otherwise drop it, and 'close' waits.
 */
class Held implements Holder {
  private readonly count: number;

  constructor(
    private readonly all: Set<Held>,
    private readonly server: NodeServer,
    readonly join: Join,
    private readonly client: TcpHandle,
    private readonly onEnd: OnRelease,
  ) {
    // One that is over the limit already must not make Node drop those that came before it.
    this.count = server.maxConnections && server._connections >= server.maxConnections ? 0 : 1;
    server._connections += this.count;
    all.add(this);
  }

  onRelease(): void {
    this.end(true);
    // If a socket was made of it, that socket's end tells the server.
    if (this.count > 0 && !this.client[kOwner]) this.server._emitCloseIfDrained();
  }

  end(isWanted: boolean): void {
    this.all.delete(this);
    this.server._connections -= this.count;
    this.onEnd(isWanted);
  }
}

export class HeldConnections {
  private readonly all = new Set<Held>();

  constructor(private readonly listening: TcpHandle) {}

  add(join: Join, client: TcpHandle, milliseconds: number, onRelease: OnRelease): void {
    const server = this.listening[kOwner] as NodeServer;
    join.hold(new Held(this.all, server, join, client, onRelease), milliseconds);
  }

  /** For a server that closes, as the kernel drops those in its backlog. */
  drop(): void {
    for (const held of this.all) held.end(false);
  }

  get isEmpty(): boolean {
    return this.all.size === 0;
  }

  releaseAll(): void {
    for (const { join } of this.all) join.stopWaiting();
  }
}
