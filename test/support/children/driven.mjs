import { local } from './local.mjs';

async function obey({ net, require, send, receive }) {
  const { once } = require('node:events');
  const tools = {
    ...require('./test/support/block.cjs'),
    ...require('./test/support/data.cjs'),
    ...require('./test/support/resources.cjs'),
    ...require('./test/support/wait.cjs'),
    net,
    once,
    require,
    kept: {},
    async serve(onConnection, options = {}, where = { port: 0 }) {
      tools.kept.server = net.createServer(options, onConnection);
      await once(tools.kept.server.listen(where), 'listening');
      return tools.kept.server.address().port;
    },
    async connect(options) {
      const socket = net.connect(options);
      await once(socket, 'connect');
      return socket;
    },
    closed(socket) {
      let failure = null;
      socket.on('error', (error) => {
        failure ??= error.code;
      });
      return new Promise((resolve) => socket.once('close', () => resolve(failure)));
    },
  };
  for (;;) {
    const { source, args } = await receive();
    send(await new Function(`return (${source});`)()(tools, ...args));
  }
}

/**
 * A Node process on `host` (this machine, or a guest) that runs one function after another.
 * `run(fn, ...args)` resolves to the function's value. A function has no closure, and is given all of block.cjs,
 * data.cjs, resources.cjs and wait.cjs, with `net`, `require`, `once`, and:
 *
 *   kept                                   an object that lasts from one function to the next
 *   serve(onConnection, options, where)    listens as `kept.server`, and resolves to the port
 *   connect(options)                       resolves to a connected socket
 *   closed(socket)                         resolves at 'close' to the code of the error before it, or null
 */
export function drive({ nodeArgs = [], ...options } = {}, host = local) {
  const child = host.node(obey, { nodeArgs: ['--expose-gc', ...nodeArgs], ...options });
  child.run = (fn, ...args) => {
    child.send({ source: String(fn), args });
    return child.next();
  };
  let blocks = 0;
  /** Resolves once it has next called `block` or `blockInChild`, to a function that lets it go on. */
  child.blocked = async () => {
    await child.printed(new RegExp(`blocked ${++blocks}\n`));
    return () => child.write('\n');
  };
  /** Resolves once it has really stopped. */
  child.freeze = async () => {
    child.kill('SIGSTOP');
    await host.run(`until grep -q '^State:.T' /proc/${child.pid}/status; do sleep 0.01; done`);
  };
  child.thaw = () => child.kill('SIGCONT');
  return child;
}
