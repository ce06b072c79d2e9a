// In cluster mode, PM2's daemon starts an app with the daemon's own NODE_OPTIONS, whatever those of the command.
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, join } from 'node:path';
import { quoteForNodeOptions } from '../config/node-options.js';

const PRELOAD = /(sdp-net|dist)\/register/;
const STARTS_APPS = /^(start|restart|reload|startOr\w+|resurrect|scale)$/;

function daemonLacksPreload(): boolean {
  try {
    const pid = Number(
      readFileSync(join(process.env.PM2_HOME ?? join(homedir(), '.pm2'), 'pm2.pid'), 'utf8'),
    );
    return !readFileSync(`/proc/${pid}/environ`, 'utf8')
      .split('\0')
      .some((each) => each.startsWith('NODE_OPTIONS=') && PRELOAD.test(each));
  } catch {
    // There is none, so this command starts one.
    return false;
  }
}

/** What to tell the user, if `command` is PM2's and its cluster workers would go without `preload`. */
export function warningAboutPm2(command: string[], preload: string): string | undefined {
  const isPm2 = command.slice(0, 3).some((word) => basename(word) === 'pm2');
  if (!isPm2 || !command.some((word) => STARTS_APPS.test(word)) || !daemonLacksPreload()) return undefined;
  if (command.some((word) => PRELOAD.test(word))) return undefined;
  return (
    "PM2's daemon is already running without sdp-net, so apps in cluster mode will not get it. " +
    `Give them node_args: --require ${quoteForNodeOptions(preload)}, or replace the daemon with \`sdp-net run pm2 update\`.`
  );
}
