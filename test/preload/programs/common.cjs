const { once } = require('node:events');

/** Resolves to what `use(port)` does, once the server has also closed. */
async function using(server, use) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const result = await use(server.address().port);
  await new Promise((resolve) => server.close(resolve));
  return result;
}

/** Resolves at 'close' to those of `events` that came, in order, and the code of any error. */
function trace(emitter, ...events) {
  const seen = [];
  for (const event of events) emitter.on(event, () => seen.push(event));
  emitter.on('error', (error) => seen.push(error.code ?? error.message));
  return new Promise((resolve) => emitter.once('close', () => resolve(seen)));
}

const ignore = () => {};

module.exports = { ignore, trace, using };
