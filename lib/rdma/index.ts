// Connections over RDMA. They have no kernel socket, so each runs on an imitation of Node's handle, and is relayed when
// it is passed on. net/rdma.ts loads this, and the rest of lib/ uses only what is exported here.
import { relayToChildren } from './relay/children.js';
import { watchForRelays } from './relay/receiver.js';
import { relayFromSyncChildren } from './relay/sync-children.js';

export { afterTimeout, dial, prepareSocket, prepareToDial, whyBusy } from './client/attempt.js';
export { recognize } from './relay/receiver.js';
export { bind, listenBeside } from './server/bind.js';
export type { RdmaListener } from './server/listener.js';
export { onAccepted, transportOf } from './socket.js';
export { followEngines } from './stream/tls.js';

relayToChildren();
relayFromSyncChildren();
watchForRelays();
