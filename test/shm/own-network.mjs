import { spawnSync } from 'node:child_process';
import { drive, needs } from '../support/index.mjs';

const OWN_NETWORK = ['unshare', '--map-root-user', '--net'];
const canUnshare = spawnSync(OWN_NETWORK[0], [...OWN_NETWORK.slice(1), 'ip', 'link']).status === 0;

/** As `drive()`, in a network namespace of its own. */
export function driveInOwnNetwork(context) {
  needs(context, canUnshare, 'needs unshare, ip, and the right to make a network namespace');
  return drive({ under: OWN_NETWORK });
}
