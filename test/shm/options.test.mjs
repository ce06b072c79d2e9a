import net from 'sdp-net';
import { expect, test } from 'vitest';
import { drive, echo, host, local, serve } from './common.mjs';

test('an option comes from the socket, else configure(), else the environment, else its default', async () => {
  const { port } = await serve(echo);
  const env = {
    SDP_TRANSPORTS: ' SHM, rdma\r',
    SDP_CM_RESPONSE_TIMEOUT: '21',
    SDP_MAX_CM_RETRIES: '1',
    SDP_CM_ACCEPT_TIMEOUT: '1',
    SDP_RECV_WINDOW: '',
  };
  const seen = await drive({ env }).run(
    async ({ net, connect }, options) => {
      const { transports } = net.configure({ maxCmRetries: 2, cmAcceptTimeout: 2 });
      return { transports, ...(await connect({ ...options, sdp: { cmAcceptTimeout: 3 } })).sdpInfo() };
    },
    { host, port },
  );
  expect(seen).toMatchObject({
    transports: ['shm', 'rdma'],
    cmAcceptTimeout: 3,
    maxCmRetries: 2,
    cmResponseTimeout: 21,
    recvWindow: 65_536,
  });
});

const takers = [
  (sdp) => net.configure(sdp),
  (sdp) => net.createServer({ sdp }),
  (sdp) => net.connect({ host, port: 0, sdp }),
  (sdp) => new net.Socket().connect({ host, port: 0, sdp }),
];

test.each([
  [{ cmResponseTimeout: 32 }, 'ERR_OUT_OF_RANGE', 'cmResponseTimeout must be an integer from 0 to 31'],
  [{ cmAcceptTimeout: -1 }, 'ERR_OUT_OF_RANGE', 'cmAcceptTimeout must be an integer from 0 to 31'],
  [{ maxCmRetries: 101 }, 'ERR_OUT_OF_RANGE', 'maxCmRetries must be an integer from 0 to 100'],
  [{ maxCmRetries: 1.5 }, 'ERR_OUT_OF_RANGE', 'Received 1.5'],
  [{ maxCmRetries: '3' }, 'ERR_INVALID_ARG_TYPE', "Received '3'"],
  [{ transports: [] }, 'ERR_OUT_OF_RANGE', 'one or more of shm, rdma, tcp'],
  [{ transports: 'shm' }, 'ERR_INVALID_ARG_TYPE', 'a list'],
  [{ allowUsers: ['no-such-user'] }, 'ERR_OUT_OF_RANGE', 'users of this host'],
  [{ maxCMRetries: 1 }, 'ERR_INVALID_ARG_VALUE', 'maxCmRetries'],
  [{ constructor: 1 }, 'ERR_INVALID_ARG_VALUE', 'Unknown'],
  [null, 'ERR_INVALID_ARG_TYPE', 'an object'],
])('%j is refused wherever it is given', (sdp, code, text) => {
  for (const take of takers) {
    expect(() => take(sdp)).toThrow(
      expect.objectContaining({ code, message: expect.stringContaining(text) }),
    );
  }
});

test('a refused configure() changes nothing, and what it returns is a copy', () => {
  const before = net.configure();
  expect(() => net.configure({ memoryLimit: 1, tos: 256 })).toThrow('tos');
  net.configure().tos = 1;
  expect(net.configure()).toEqual(before);
});

test("the process's limits can't be set on one socket", () => {
  expect(() => net.createServer({ sdp: { memoryLimit: 1 } })).toThrow('can only be set by configure()');
});

test('a bad variable stops the program, and is named', async () => {
  const { status, stderr } = await local.node(({ net }) => net, { env: { SDP_MAX_CM_RETRIES: '1O' } }).exit();
  expect(status).toBe(1);
  expect(stderr).toContain("SDP_MAX_CM_RETRIES must be an integer from 0 to 100. Received '1O'");
});
