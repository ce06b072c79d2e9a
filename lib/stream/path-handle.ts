import { SdpHandle } from './handle.js';

/** A connection to a Unix path. Node tells a pipe's handle from a TCP one by its having no addresses. */
export class PathHandle extends SdpHandle {}

for (const name of ['getsockname', 'getpeername'])
  Object.defineProperty(PathHandle.prototype, name, { value: undefined, writable: true });
