// The protocol core alone, as bench/core.cc measures it.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export function measureCore() {
  const script = fileURLToPath(new URL('../test/native/run', import.meta.url));
  const { status, stdout } = spawnSync(script, ['bench'], { stdio: ['ignore', 'pipe', 'inherit'] });
  if (status !== 0) {
    console.error('Skipped the protocol core, which did not build. `.ci/install` installs what it needs.');
    return [];
  }
  const { messageBytes, ...rings } = JSON.parse(stdout);
  return Object.entries(rings).map(([ring, { millionMessagesPerSecond }]) => ({
    name: `The core alone, ${messageBytes} B messages on a ${ring} connection`,
    unit: 'million a second',
    contenders: { 'sdp-net': millionMessagesPerSecond },
  }));
}
