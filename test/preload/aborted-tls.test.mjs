import { expect, test } from 'vitest';
import { certificate, preloaded } from './support.mjs';

const { pem } = certificate();

async function connectAborted({ require }, pem) {
  const { once } = require('node:events');
  const { sleep, until } = require('./test/support/wait.cjs');
  const tls = require('node:tls');
  const server = tls.createServer({ key: pem, cert: pem }, (socket) => socket.on('error', () => {}).resume());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  // By the time of the answer, Node has freed the socket's TLS engine.
  const lookup = (_name, _options, done) => sleep(20).then(() => done(null, '127.0.0.1', 4));
  const options = { port: server.address().port, ca: pem, lookup, family: 4, signal: AbortSignal.abort() };
  const socket = tls.connect(options);
  const [{ name }] = await once(
    socket.on('error', () => {}),
    'error',
  );
  await sleep(50);
  await until(() => socket.destroyed);
  await once(server.close(), 'close');
  return name;
}

test('a TLS connect whose signal was already aborted leaves no connection open', async () => {
  expect(await preloaded(connectAborted, { args: [pem] }).result()).toBe('AbortError');
});
