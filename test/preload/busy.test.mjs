// An unchanged web server answers, and goes on to work that blocks it until the client has had the answer.
import { describe, expect, test } from 'vitest';
import { local } from '../support/index.mjs';
import { certificate, preloaded } from './support.mjs';

const { pem, env } = certificate();

function server({ require, send }, protocol, pem, size) {
  const { block } = require('./test/support/block.cjs');
  const body = require('./test/support/data.cjs').pattern(size);
  // Until the callback, Node itself may hold some of it.
  const web = require(protocol).createServer({ key: pem, cert: pem }, (_, response) =>
    response.end(body, block),
  );
  web.listen(0, '127.0.0.1', () => send(web.address().port));
}

async function client({ require }, protocol, port) {
  const { once } = require('node:events');
  const get = () => require(protocol).get({ host: '127.0.0.1', port, agent: false });
  const [response] = await once(get(), 'response');
  const { transport = 'tcp' } = response.socket;
  const size = await require('./test/support/data.cjs').readPattern(response);
  // A TLS handshake needs the server's JavaScript, on TCP too, and so does joining.
  require('sdp-net').configure({ fallbackDelay: 20 });
  const [next] = await once(
    get().on('error', () => {}),
    'socket',
  );
  await once(next, 'connect');
  next.destroy();
  return { size, transport };
}

describe.each([
  ['tcp', local.node.bind(local)],
  ['shm', preloaded],
])('on %s', (transport, start) => {
  test.each([
    ['http', 9000],
    ['http', 200_000],
    ['https', 9000],
    ['https', 200_000],
  ])('a blocked %s server delivers %i bytes, and takes another connection', async (protocol, size) => {
    const serving = start(server, { args: [protocol, pem, size] });
    const seen = await start(client, { args: [protocol, await serving.next()], env }).result();
    expect(seen).toEqual({ size, transport });
    await serving.printed(/blocked/);
  });
});
