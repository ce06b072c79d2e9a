// What copies of sdp-net in one thread know of each other.
import { Socket } from 'node:net';

const kPreloaded = Symbol.for('sdp-net.registered');

const preloaded = (): { api?(): object } | undefined => Reflect.get(Socket, kPreloaded);

/** False if a copy is preloaded already. */
export function claimPreload(api: () => object): boolean {
  if (preloaded()) return false;
  Object.defineProperty(Socket, kPreloaded, { value: { api } });
  return true;
}

export const preloadedApi = (): object | undefined => preloaded()?.api?.();

/**
 * A subclass from one copy may lie over the preload of another, or of the same. Each such layer names itself under
 * this key, and only the uppermost one serves a socket or a server.
 */
export const kLayer = Symbol.for('sdp-net.layer');

const ownLayers = new Set<unknown>();

export function newLayer(): object {
  const layer = {};
  ownLayers.add(layer);
  return layer;
}

export const isOfThisCopy = (object: { [key: symbol]: unknown }): boolean => ownLayers.has(object[kLayer]);

/** Set on the handle of an arriving socket by the first copy that takes it up. */
export const kAdopted = Symbol.for('sdp-net.adopted');
