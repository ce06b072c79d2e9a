import { describe, test } from 'vitest';
import { local } from '../support/index.mjs';
import * as deaths from '../support/scenarios/deaths.mjs';

const shm = { transport: 'shm', a: local, b: local };

describe.each(['server', 'client'])('the %s is killed', (victim) => {
  test('when idle', () => deaths.killedWhenIdle(shm, victim));
  test('in mid-write', () => deaths.killedWhileReceiving(shm, victim, 'write'));
  test('in mid-resize', () => deaths.killedWhileResizing(shm, victim));
});

test('the server is killed in mid-handshake', () => deaths.serverKilledInHandshake(shm));
test('the client is killed in mid-handshake', () => deaths.clientKilledInHandshake(shm));
test('destroy() closes at once although the peer is frozen', () => deaths.frozenPeer(shm));
