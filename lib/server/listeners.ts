// A server's SDP listeners, which live and die with its TCP handle and feed the same accept callback.
import { AsyncResource } from 'node:async_hooks';
import {
  Cause,
  type Endpoint,
  Event,
  FABRIC,
  type Failure,
  native,
  receivers,
  type SdpTransport,
} from '../binding.js';
import { debug } from '../channels.js';
import { errno } from '../errors.js';
import type { TcpHandle } from '../node-internals.js';
import type { Settings } from '../options/configure.js';
import { SdpHandle } from '../stream/handle.js';

const LOOK_FOR_DEVICE_MS = 2000;

export interface ListenPlan extends Endpoint {
  ipv6Only: boolean;
  backlog: number;
  settings: Settings;
}

export class Listeners {
  readonly ids = new Map<SdpTransport, number>();
  /** Why the first transport that is missing could not be had. */
  failure: Failure | undefined;
  private readonly scope = new AsyncResource('SDPSERVERWRAP');
  private referenced = true;
  private retry: NodeJS.Timeout | undefined;

  constructor(
    private readonly tcp: TcpHandle,
    private readonly plan: ListenPlan,
  ) {}

  /** False if another RDMA program has the port. Whoever squats on the shm name only keeps this server off shm. */
  open(transports: readonly string[]): boolean {
    const shm = transports.includes('shm') ? this.listen('shm') : undefined;
    const rdma = transports.includes('rdma') ? this.listenOnRdma() : undefined;
    this.failure = shm ?? rdma;
    return rdma?.errno !== errno('EADDRINUSE');
  }

  private listenOnRdma(): Failure | undefined {
    const failure = this.listen('rdma');
    if (failure?.cause === Cause.NoDevice || failure?.cause === Cause.NoRoute) {
      this.retry = setTimeout(() => this.listenOnRdma(), LOOK_FOR_DEVICE_MS).unref();
    }
    return failure;
  }

  private listen(transport: SdpTransport): Failure | undefined {
    const { settings, address, port, ipv6Only, backlog } = this.plan;
    const id = native.listen(FABRIC[transport], settings.profile, address, port, ipv6Only, backlog);
    if (debug.enabled && !(this.retry && typeof id !== 'number')) {
      const outcome = typeof id === 'number' ? 'listening' : `${Cause[id.cause]} ${id.detail}`;
      debug('%s on %s port %d: %s', transport, address, port, outcome);
    }
    if (typeof id !== 'number') return id;
    this.ids.set(transport, id);
    native.setReferenced(id, this.referenced);
    receivers[id] = {
      onEvent: (event, stream) => {
        if (event === Event.Accepted) this.accept(stream as number, transport);
      },
    };
    return undefined;
  }

  private accept(id: number, transport: SdpTransport): void {
    const handle = new SdpHandle(id, transport, this.plan.settings);
    handle.mapsIpv4 = this.plan.family === 'IPv6';
    this.scope.runInAsyncScope(() => this.tcp.onconnection?.(0, handle));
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

  /** Makes the TCP handle speak for these too. */
  followTcpHandle(): void {
    const { tcp } = this;
    const { close, ref, unref } = tcp;
    tcp.close = (callback) => {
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
