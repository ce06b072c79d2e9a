// The accepted connections of one listener that wait to join before the program sees them.
import { kOwner, type NodeServer, type TcpHandle } from '../../platform/node-internals.js';
import type { Holder, Join } from '../join.js';

// A client that has stopped must not keep a closed server from its 'close' for long.
const LONGEST_AFTER_CLOSE_MS = 1000;

type OnRelease = (isWanted: boolean) => void;

/**
 * It counts as one of the server's connections. So a cluster's worker refuses the primary's next one at maxConnections,
 * where it would otherwise drop it, and 'close' waits.
 */
class Held implements Holder {
  private readonly count: number;

  constructor(
    private readonly owner: HeldConnections,
    private readonly server: NodeServer,
    readonly join: Join,
    private readonly client: TcpHandle,
    private readonly onEnd: OnRelease,
  ) {
    // One that is over the limit already must not make Node drop those that came before it.
    this.count = server.maxConnections && server._connections >= server.maxConnections ? 0 : 1;
    server._connections += this.count;
    owner.all.add(this);
  }

  onRelease(): void {
    this.end(true);
    // If a socket was made of it, that socket's end tells the server.
    if (this.count > 0 && !this.client[kOwner]) this.server._emitCloseIfDrained();
  }

  end(isWanted: boolean): void {
    this.owner.all.delete(this);
    this.server._connections -= this.count;
    this.onEnd(isWanted);
    if (this.owner.all.size === 0) this.owner.onEmpty?.();
  }
}

export class HeldConnections {
  readonly all = new Set<Held>();
  onEmpty: (() => void) | undefined;

  constructor(private readonly listening: TcpHandle) {}

  add(join: Join, client: TcpHandle, milliseconds: number, onRelease: OnRelease): void {
    const server = this.listening[kOwner] as NodeServer;
    join.hold(new Held(this, server, join, client, onRelease), milliseconds);
  }

  /** For a server that closes, as the kernel drops those in its backlog. */
  drop(): void {
    for (const held of this.all) held.end(false);
  }

  /** For a server that closes on a shared port. Another would have taken them, had this not, so they are delivered. */
  finishSoon(onFinished: () => void): void {
    this.onEmpty = onFinished;
    if (this.all.size === 0) onFinished();
    for (const { join } of this.all) join.shortenHold(LONGEST_AFTER_CLOSE_MS);
  }
}
