// The kernel decides where a connection goes, and whether it is made.
import { expect, test } from 'vitest';
import { driveInOwnNetwork } from './own-network.mjs';

/** Servers on ports 80 and 81 that answer with their port. `ask(port, sdp)` gives what a client saw. */
async function behind(context, chain, rule) {
  const child = driveInOwnNetwork(context);
  await child.run(async ({ serve, kept, require }, rules) => {
    const { execFileSync } = require('node:child_process');
    execFileSync('ip', ['link', 'set', 'lo', 'up']);
    execFileSync('nft', [rules]);
    kept.accepted = [];
    for (const port of [80, 81]) {
      const answer = (socket) => {
        kept.accepted.push([port, socket.transport]);
        socket.on('error', () => {}).end(String(port));
      };
      await serve(answer, {}, { port });
    }
  }, `add table ip t; add chain ip t c { ${chain}; }; add rule ip t c ${rule}`);
  const ask = ({ net }, port, sdp) => {
    const socket = net.connect({ host: '127.0.0.1', port, sdp });
    return socket.toArray().then(
      (answer) => [String(answer), socket.transport],
      (error) => error.code,
    );
  };
  return {
    child,
    ask: (port, sdp = {}) => child.run(ask, port, sdp),
    accepted: () => child.run(({ kept }) => kept.accepted),
  };
}

const NAT = 'type nat hook output priority -100';
const FILTER = 'type filter hook input priority 0';
const briefShm = { transports: ['shm'], cmResponseTimeout: 15, maxCmRetries: 0 };

test('a redirected port leads to the server that TCP leads to, over TCP', async (context) => {
  const { ask, accepted } = await behind(context, NAT, 'tcp dport 80 redirect to :81');
  expect(await ask(80)).toEqual(['81', 'tcp']);
  expect(await ask(80, briefShm)).toBe('ETIMEDOUT');
  expect(await ask(81, { transports: ['shm'] })).toEqual(['81', 'shm']);
  expect((await accepted()).map(([port]) => port)).toEqual([81, 81, 81]);
});

test('a port that the firewall rejects is refused', async (context) => {
  const { ask, accepted } = await behind(context, FILTER, 'tcp dport 80 reject with tcp reset');
  for (const sdp of [{}, { transports: ['shm'] }]) expect(await ask(80, sdp)).toBe('ECONNREFUSED');
  expect(await accepted()).toEqual([]);
  expect(await ask(81, { transports: ['shm'] })).toEqual(['81', 'shm']);
});

test('a port that the firewall drops connects only once the rule has gone', async (context) => {
  const { child, accepted } = await behind(context, FILTER, 'tcp dport 80 drop');
  const connecting = await child.run(async ({ net, kept, sleep }) => {
    kept.socket = net.connect({ host: '127.0.0.1', port: 80, sdp: { fallbackDelay: 100 } });
    await sleep(300);
    return kept.socket.connecting;
  });
  expect([connecting, await accepted()]).toEqual([true, []]);
  await child.run(({ kept, require, until }) => {
    require('node:child_process').execFileSync('nft', ['delete table ip t']);
    return until(() => kept.socket.transport === 'shm');
  });
});
