import { spawnSync } from 'node:child_process';
import net from 'sdp-net';
import { describe, expect, test } from 'vitest';
import {
  closed,
  connect,
  drive,
  echoed,
  echoProcess,
  host,
  NOBODY,
  needs,
  needsRoot,
  outcomeOf,
  outcomesAt,
  patient,
  self,
  shmOnly,
  statsOf,
} from './common.mjs';

const OTHER = 12345;

async function driveAs(user) {
  const child = drive();
  await child.run((_, user) => process.setuid(user), user);
  return child;
}

describe('another user', () => {
  test.for([
    ['neither lists the other', [], [], 'EACCES'],
    ['only the server lists the client', [self], [], 'EACCES'],
    ['only the client lists the server', [], [NOBODY], 'ECONNREFUSED'],
  ])(
    'is reached over TCP if %s, and both ends say why',
    async ([, serverAllows, allowUsers, code], context) => {
      needsRoot(context);
      const { server, port } = await echoProcess({ user: NOBODY, sdp: { allowUsers: serverAllows } });
      const socket = await connect(port, { sdp: { ...patient, allowUsers } }, 'tcp');
      expect(await echoed(socket, 'x')).toBe('x');
      const detail = code === 'EACCES' ? `uid ${NOBODY}` : 'does not allow this user';
      const fallbackReason = { code: 'SDP_OTHER_USER', message: expect.stringContaining(detail) };
      expect(socket.fallbackReason).toEqual(fallbackReason);
      expect(await outcomesAt(server, 1)).toEqual(['SDP_OTHER_USER']);
      const error = await closed(net.connect({ host, port, sdp: { ...shmOnly, allowUsers } }));
      expect(error).toMatchObject({ code, fallbackReason });
      expect(await statsOf(server)).toMatchObject({ established: { shm: 0 }, bufferBytes: 0 });
    },
  );

  test('is reached over shm if each lists the other, and only by the sockets that do', async (context) => {
    needsRoot(context);
    const { port } = await echoProcess({ user: NOBODY, env: { SDP_ALLOW_USERS: `12, ${self}` } });
    expect(await echoed(await connect(port, { sdp: { ...patient, allowUsers: [NOBODY] } }), 'x')).toBe('x');
    expect((await connect(port, { sdp: patient }, 'tcp')).fallbackReason.code).toBe('SDP_OTHER_USER');
  });

  test.for([
    ['the same', NOBODY, [], 'shm'],
    ['two that list each other', OTHER, [NOBODY, OTHER], 'shm'],
    ['two that do not', OTHER, [], 'SDP_OTHER_USER'],
  ])('where neither is root, and they are %s', async ([, user, allowUsers, outcome], context) => {
    needsRoot(context);
    const sdp = { ...patient, allowUsers };
    const [{ server, port }, client] = await Promise.all([echoProcess({ user: NOBODY, sdp }), driveAs(user)]);
    expect(await client.run(outcomeOf, { host, port, sdp })).toBe(outcome);
    expect(await outcomesAt(server, 1)).toEqual([outcome]);
  });

  test('is joined by a server that listened as root and then became that user', async (context) => {
    needsRoot(context);
    const [{ server, port }, client] = await Promise.all([echoProcess(), driveAs(NOBODY)]);
    await server.run((_, user) => process.setuid(user), NOBODY);
    expect(await client.run(outcomeOf, { host, port, sdp: patient })).toBe('shm');
  });
});

describe('in a user namespace', () => {
  const canUnshare = spawnSync('unshare', ['--map-root-user', 'true']).status === 0;
  const needsUnshare = (context) => needs(context, canUnshare, 'needs the right to make a user namespace');
  // The namespace maps one user at most, and shows all others as 65534.
  const cases = [
    ['that maps nobody', ['--user'], []],
    ['where 65534 is its own uid', [`--map-user=${NOBODY}`], []],
    ['with 65534 in allowUsers', ['--map-root-user'], [NOBODY]],
  ];

  test.for(cases)(
    '%s, a client does not trust an unmapped server',
    async ([, flags, allowUsers], context) => {
      needsRoot(context);
      needsUnshare(context);
      const client = drive({ under: ['unshare', ...flags] });
      const { port } = await echoProcess({ user: OTHER, sdp: { allowUsers: [self] } });
      expect(await client.run(outcomeOf, { host, port, sdp: { ...patient, allowUsers } })).toBe(
        'SDP_OTHER_USER',
      );
    },
  );

  test.for(cases)(
    '%s, a server does not trust an unmapped client',
    async ([, flags, allowUsers], context) => {
      needsRoot(context);
      needsUnshare(context);
      const [{ server, port }, client] = await Promise.all([
        echoProcess({ under: ['unshare', ...flags], sdp: { allowUsers } }),
        driveAs(OTHER),
      ]);
      const sdp = { ...patient, allowUsers: [self] };
      expect(await client.run(outcomeOf, { host, port, sdp })).toBe('SDP_OTHER_USER');
      expect(await outcomesAt(server, 1)).toEqual(['SDP_OTHER_USER']);
    },
  );

  test('a mapped user keeps shm', async (context) => {
    needsUnshare(context);
    const { port } = await echoProcess({ under: ['unshare', '--map-root-user'] });
    expect(await echoed(await connect(port, { sdp: patient }), 'x')).toBe('x');
  });
});
