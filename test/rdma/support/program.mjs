// Starts guest.cjs on a host. Its objects appear here with the same methods, each returning a promise.
import { randomUUID } from 'node:crypto';

/** `options` are those of `host.node`. The result also has `process`, `address` and `address6`. */
export function startProgram(host, options) {
  const child = host.node('test/rdma/support/guest.cjs', options);
  const pending = new Map();
  let death;

  function call(object, method, args) {
    if (death) return Promise.reject(death);
    const id = randomUUID();
    child.send({ id, object, method, args: args.map((arg) => (typeof arg === 'function' ? `${arg}` : arg)) });
    return new Promise((resolve, reject) => pending.set(id, { resolve, reject }));
  }

  function remote(object, own = {}) {
    return new Proxy(own, {
      get: (_, name) => (name in own || name === 'then' ? own[name] : (...args) => call(object, name, args)),
    });
  }

  async function takeAnswers() {
    for (;;) {
      const { id, value, object, error } = await child.next();
      // An earlier test may have left a question open.
      if (!pending.has(id)) continue;
      const { resolve, reject } = pending.get(id);
      pending.delete(id);
      if (error) reject(Object.assign(new Error(), error));
      else resolve(object === undefined ? value : remote(object));
    }
  }

  takeAnswers().catch((error) => {
    death = error;
    for (const { reject } of pending.values()) reject(error);
  });
  const program = remote(0, { process: child, address: host.address, address6: host.address6 });
  return program;
}
