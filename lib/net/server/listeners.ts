// A server's SDP listeners, which live and die with its TCP handle and feed the same accept callback.
// Not the global ones, which a program's tests may fake and then run until none is left.
import { clearTimeout, setTimeout } from 'node:timers';
import type { Settings } from '../../config/settings.js';
import {
  Cause,
  type Endpoint,
  Event,
  FABRIC,
  type Failure,
  native,
  receivers,
  type SdpTransport,
} from '../../platform/binding.js';
import { debug } from '../../platform/channels.js';
import { errno } from '../../platform/errors.js';
import { kOwner, type NodeServer, type TcpHandle } from '../../platform/node-internals.js';
import { type FallbackReason, reason, reasonFor } from '../../platform/reasons.js';
import { warnOnce } from '../../platform/warn.js';
import { SdpHandle } from '../../stream/handle.js';
import { PathHandle } from '../../stream/path-handle.js';
import { Scope } from '../../stream/scope.js';
import { forgetPlainPorts } from '../client/refusals.js';

const SDP_TRANSPORTS = ['shm', 'rdma'] as const;
const RETRY_MS = 2000;
// So long, a listener that waits for a sibling counts as listening.
const BRIEF_CLASH_MS = 500;
const TURNED_AWAY: Failure = { cause: Cause.System, errno: errno('EADDRINUSE'), detail: '' };

export interface ListenPlan {
  /** An IP address, or the absolute path of a Unix socket, which has no `family`. */
  address: string;
  family?: Endpoint['family'];
  port: number;
  ipv6Only: boolean;
  backlog: number;
  settings: Settings;
  /** The descriptor that shows other listeners that this one has the port too. */
  credential(): number;
  /** Whether another listener may have the port already. */
  shared?: boolean;
  /** Whether a cluster's primary hands this server its TCP connections. */
  roundRobin?: boolean;
}

export class Listeners {
  readonly ids = new Map<SdpTransport, number>();
  private readonly failures = new Map<SdpTransport, Failure>();
  private readonly scope = new Scope('SDPSERVERWRAP');
  private referenced = true;
  private readonly missing: SdpTransport[] = [];
  private retry: NodeJS.Timeout | undefined;
  private firstClashAt = 0;
  private lastClashAt = Number.NEGATIVE_INFINITY;
  private backlog: number;
  private mayUseTcp = false;

  constructor(
    private readonly tcp: TcpHandle,
    readonly plan: ListenPlan,
  ) {
    this.backlog = plan.backlog;
    this.followTcpHandle();
  }

  open(transports: readonly string[]): void {
    this.mayUseTcp = transports.includes('tcp');
    this.listenOn(SDP_TRANSPORTS.filter((transport) => transports.includes(transport)));
  }

  /** Whether another RDMA program has the port. */
  get rdmaPortTaken(): boolean {
    return !this.plan.shared && this.failures.get('rdma')?.errno === errno('EADDRINUSE');
  }

  /** Why a client that came over TCP may have had to. */
  get whyTcp(): FallbackReason {
    if (this.rdmaPortTaken) return reason('SDP_RDMA_PORT_TAKEN');
    const { whyNone } = this;
    if (whyNone) return whyNone.reason;
    return reason(this.failures.get('rdma')?.cause === Cause.Iwarp ? 'SDP_IWARP' : 'SDP_CLIENT_USED_TCP');
  }

  /** Set while there is no listener at all: the errno, and the reason, of the first that failed. */
  get whyNone(): { status: number; reason: FallbackReason } | undefined {
    const transport = SDP_TRANSPORTS.find((name) => this.failures.has(name));
    const failure = transport && this.failures.get(transport);
    if (this.ids.size > 0 || !failure) return undefined;
    const squatted = failure.errno === errno('EADDRINUSE') && (transport === 'shm' || this.plan.shared);
    return { status: failure.errno, reason: squatted ? reason('SDP_NAME_TAKEN') : reasonFor(failure) };
  }

  private listenOn(transports: SdpTransport[]): void {
    for (const transport of transports) {
      const failure = this.listen(transport);
      if (failure) this.onFailure(transport, failure);
    }
  }

  /** A device may yet appear, a squatter leave, or a descriptor come free. */
  private onFailure(transport: SdpTransport, failure: Failure): void {
    this.failures.set(transport, failure);
    // Clients would see only that nothing listens.
    if (failure.cause === Cause.BadDirectory) warnOnce('SDP_BAD_DIRECTORY', reasonFor(failure).message);
    if (failure.cause === Cause.NotBuilt || failure.cause === Cause.NoLibrary) return;
    // By then a path may be another server's.
    if (!this.plan.family && !this.plan.shared) return;
    this.missing.push(transport);
    const isClash = this.plan.shared && failure.errno === errno('EADDRINUSE');
    if (this.retry && !isClash) return;
    clearTimeout(this.retry);
    const again = () => {
      this.retry = undefined;
      this.listenOn(this.missing.splice(0));
    };
    this.retry = setTimeout(again, isClash ? this.delayAfterClash() : RETRY_MS).unref();
  }

  /** One with a sibling that is starting or dying is over at once. The longer it lasts, the longer the wait. */
  private delayAfterClash(): number {
    const now = performance.now();
    if (now - this.lastClashAt > 2 * RETRY_MS) this.firstClashAt = now;
    this.lastClashAt = now;
    return Math.min((now - this.firstClashAt) / 16, RETRY_MS);
  }

  private listen(transport: SdpTransport): Failure | undefined {
    const { settings, address, port, ipv6Only, backlog, credential, shared = false } = this.plan;
    const id = native.listen(
      FABRIC[transport],
      settings.profile,
      address,
      port,
      ipv6Only,
      backlog,
      credential(),
      shared,
      this.mayUseTcp,
    );
    if (debug.enabled && (typeof id === 'number' || id.cause !== this.failures.get(transport)?.cause)) {
      const outcome = typeof id === 'number' ? 'listening' : `${Cause[id.cause]} ${id.detail}`;
      debug('%s on %s port %d: %s', transport, address, port, outcome);
    }
    if (typeof id !== 'number') return id;
    this.ids.set(transport, id);
    this.failures.delete(transport);
    forgetPlainPorts();
    native.setReferenced(id, this.referenced);
    native.setBacklog(id, this.backlog);
    this.receive(id, transport, () => {
      this.ids.delete(transport);
      this.onFailure(
        transport,
        this.plan.shared ? TURNED_AWAY : { cause: Cause.NoDevice, errno: errno('ENODEV'), detail: '' },
      );
    });
    return undefined;
  }

  /** A listener ends when its siblings turn it away, or it has drained. */
  private receive(id: number, transport: SdpTransport, onEnd: () => void): void {
    receivers[id] = {
      onEvent: (event, stream) => {
        if (event === Event.Accepted) this.accept(stream as number, transport);
        if (event !== Event.End) return;
        native.close(id, false);
        this.scope.runInAsyncScope(onEnd);
      },
    };
  }

  get transports(): SdpTransport[] {
    return SDP_TRANSPORTS.filter((name) => {
      const id = this.ids.get(name);
      return id === undefined ? this.isJoining(name) : native.isReachable(id);
    });
  }

  /** Whether a TCP connection may be a standby link: to this thread, or to one that shares the port. */
  get mayGetLinks(): boolean {
    return this.ids.has('rdma') || this.isJoining('rdma');
  }

  private isJoining(transport: SdpTransport): boolean {
    const isClash =
      this.missing.includes(transport) && this.failures.get(transport)?.errno === errno('EADDRINUSE');
    return isClash && this.lastClashAt - this.firstClashAt < BRIEF_CLASH_MS && this.plan.shared === true;
  }

  private accept(id: number, transport: SdpTransport): void {
    const handle = new (this.plan.family ? SdpHandle : PathHandle)(id, transport, this.plan.settings);
    handle.mapsIpv4 = this.plan.family === 'IPv6';
    this.scope.runInAsyncScope(() => this.tcp.onconnection?.(0, handle));
  }

  /** A cluster's primary passes over a worker that has reached maxConnections, and so must clients on SDP. */
  followRoom(): void {
    const server = this.tcp[kOwner] as NodeServer;
    const room =
      server.maxConnections && !server.dropMaxConnection
        ? server.maxConnections - server._connections
        : Infinity;
    const backlog = Math.max(0, Math.min(room, this.plan.backlog));
    if (backlog === this.backlog) return;
    this.backlog = backlog;
    for (const id of this.ids.values()) native.setBacklog(id, backlog);
  }

  setReferenced(referenced: boolean): void {
    this.referenced = referenced;
    for (const id of this.ids.values()) native.setReferenced(id, referenced);
  }

  close(): void {
    clearTimeout(this.retry);
    for (const id of this.ids.values()) native.close(id, false);
    this.ids.clear();
  }

  /**
   * On TCP, a connection that a closing server has not yet taken goes to another that shares the port. One on SDP can't
   * move once it has been answered. So it is still delivered, and holds back 'close' as an open connection does.
   */
  private drain(): void {
    const server = this.tcp[kOwner] as NodeServer | undefined;
    for (const [transport, id] of this.ids) {
      if (!server || !native.drain(id)) continue;
      this.ids.delete(transport);
      server._connections++;
      this.receive(id, transport, () => {
        server._connections--;
        server._emitCloseIfDrained();
      });
    }
  }

  /** Makes the TCP handle speak for these too. */
  private followTcpHandle(): void {
    const { tcp } = this;
    const { close, ref, unref } = tcp;
    tcp.close = (callback) => {
      this.drain();
      this.close();
      close.call(tcp, callback);
    };
    tcp.ref = () => {
      this.setReferenced(true);
      ref.call(tcp);
    };
    tcp.unref = () => {
      this.setReferenced(false);
      unref.call(tcp);
    };
  }
}
