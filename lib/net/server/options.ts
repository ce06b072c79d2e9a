import type { SdpOptions } from '../../config/table.js';

/** The `sdp` option that each server was made with. */
export const serverOptions = new WeakMap<object, SdpOptions | undefined>();
