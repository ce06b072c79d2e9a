// The preload's Runtime, where Node is as sdp-net expects.
import { followTls, stopWatchingForTls } from '../stream/tls-above.js';
import { movedSocketOverlay, watchChild } from './arrivals.js';
import { optionTakers, type Runtime } from './preload.js';
import { serverOverlay } from './server.js';
import { socketOverlay } from './socket.js';

stopWatchingForTls();

export const runtime: Omit<Runtime, 'api'> = {
  ...optionTakers,
  socketOverlay: (base) => Object.assign(socketOverlay(base), movedSocketOverlay(base)),
  serverOverlay,
  watchChild,
  onTlsSocket: followTls,
};
