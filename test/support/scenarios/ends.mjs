import { expect } from 'vitest';
import { drive } from '../children/driven.mjs';

/** A process on each host that may use only `transport`, so that whatever connects is on it. */
export function ends({ transport, a, b, env, ...options }) {
  const start = (host) => drive({ env: { SDP_TRANSPORTS: transport, ...env }, ...options }, host);
  return { server: start(a), client: start(b), host: a.address };
}

/** The same with one connection between them, which is `kept.socket` at both ends. */
export async function connectedEnds(setting) {
  const { server, client, host } = ends(setting);
  const port = await server.run(({ serve, kept }) =>
    serve((socket) => Object.assign(kept, { socket }), { allowHalfOpen: true }),
  );
  await client.run(
    async ({ connect, kept }, options) => {
      kept.socket = await connect(options);
    },
    { host, port, allowHalfOpen: true },
  );
  for (const end of [server, client]) {
    const transport = await end.run(({ until, kept }) => until(() => kept.socket?.transport));
    expect(transport).toBe(setting.transport);
  }
  return { server, client };
}
