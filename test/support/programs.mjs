// Outside programs that the tests run.
import { homedir } from 'node:os';

/** Where `.ci/run` installs Deno and other Nodes, and the guests' kernel is kept. */
export const cache = `${process.env.XDG_CACHE_HOME ?? `${homedir()}/.cache`}/sdp-net`;

/** Turns off PM2's update checks and telemetry. */
export const QUIET_PM2 = {
  PM2_DISCRETE_MODE: 'true',
  PM2_DISABLE_VERSION_CHECK: 'true',
  PM2_NO_INTERACTION: 'true',
};
