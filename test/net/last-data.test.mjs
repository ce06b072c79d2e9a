import { expect, test } from 'vitest';
import { drive } from '../support/index.mjs';
import { onEachTransport } from './transports.mjs';

onEachTransport((transport) => {
  test("an immediate runs between the last 'data' and 'end', and can still answer", async () => {
    const seen = await drive({ env: { SDP_TRANSPORTS: transport } }).run(async ({ serve, connect }) => {
      const port = await serve((socket) => {
        socket.on('error', () => {}).on('data', () => setImmediate(() => socket.write('answer')));
      });
      const socket = (await connect({ port, host: '127.0.0.1' })).end('question');
      return [socket.transport, String(await socket.toArray())];
    });
    expect(seen).toEqual([transport, 'answer']);
  });
});
