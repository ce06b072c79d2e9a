// The preload. Most of sdp-net is loaded only at a program's first socket, so that the many processes which never
// make one start sooner. This folder is all that they load, and puts in place the members that can lead to one.
import type { ChildProcess } from 'node:child_process';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import net from 'node:net';
import { pinPreload } from '../config/node-options.js';
import type { Runtime } from '../net/preload.js';
import { overlay, snapshot } from '../net/subclass.js';
import { claimPreload } from '../platform/copies.js';
import { otherRuntime } from '../platform/environment.js';
import { kDeserialize } from '../platform/node-modules.js';
import { readOptionInNodeConstructors } from './constructors.js';

type Members = Record<PropertyKey, (...args: unknown[]) => unknown>;

/**
 * Puts `methods` and `getters` on `prototype` now, since a tracer or a mock may wrap them before their first use.
 * Gives the function that provides what they lead to, and adds the other members.
 */
function standIn(prototype: object, methods: PropertyKey[], getters: string[], load: () => void) {
  const original = snapshot<Members>(prototype);
  let members = original;
  const standIns = {};
  for (const name of methods) {
    function method(this: object, ...args: unknown[]): unknown {
      load();
      return (members[name] ?? original[name])?.apply(this, args);
    }
    Reflect.set(standIns, name, Object.defineProperty(method, 'name', { value: String(name) }));
  }
  for (const name of getters) {
    function get(this: object): unknown {
      load();
      return Reflect.get(members, name, this);
    }
    Object.defineProperty(standIns, name, { get, configurable: true });
  }
  overlay(prototype, standIns);

  return (make: (base: never) => object): void => {
    const base = snapshot<Members>(prototype);
    for (const name of methods) base[name] = original[name] as Members[string];
    members = make(base as never) as Members;
    const rest = snapshot<Members>(members);
    for (const name of [...methods, ...getters]) delete rest[name];
    overlay(prototype, rest);
  };
}

/** A bad setting must stop a program before its first line, and a test runner or a bundle may not load files later. */
const mustLoadNow = (isNodesOwnModule: boolean): boolean =>
  !!otherRuntime ||
  Object.keys(process.env).some((name) => /^((lib)?sdp|pm2_env)/i.test(name)) ||
  !isNodesOwnModule ||
  // Sockets may arrive on it.
  !!process.channel;

/** NODE_OPTIONS and the command line may name different copies. Only the first is loaded. */
export function preload(loadRuntime: () => Runtime, isNodesOwnModule: boolean): void {
  if (!otherRuntime) pinPreload();
  if (!claimPreload(() => loadNow().api)) return;
  let runtime: Runtime | undefined;
  const provideSocket = standIn(
    net.Socket.prototype,
    ['connect', 'sdpInfo', ...(kDeserialize ? [kDeserialize] : [])],
    ['transport', 'fallbackReason'],
    load,
  );
  const provideServer = standIn(net.Server.prototype, ['_listen2'], ['transports'], load);

  function loadNow(): Runtime {
    if (runtime) return runtime;
    unsubscribe('child_process', onFirstChild);
    runtime = loadRuntime();
    provideSocket(runtime.socketOverlay);
    provideServer(runtime.serverOverlay);
    return runtime;
  }

  /** A deployment may have removed the files by now. The program then goes on over TCP. */
  function load(): Runtime | undefined {
    try {
      return loadNow();
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw error;
    }
  }

  function onFirstChild(message: unknown): void {
    load()?.watchChild((message as { process: ChildProcess }).process);
  }

  if (!otherRuntime) readOptionInNodeConstructors(load);
  if (mustLoadNow(isNodesOwnModule)) {
    loadNow();
    return;
  }
  subscribe('child_process', onFirstChild);
  // The new user may not be able to read sdp-net's files.
  for (const name of ['setuid', 'seteuid'] as const) {
    const change = process[name];
    if (!change) continue;
    process[name] = (id) => {
      load();
      change(id);
    };
  }
}
