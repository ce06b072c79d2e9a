// Packages that mock, trace or list a program's sockets report on SDP what they do on TCP.
import { expect, test } from 'vitest';
import { certificate, preloaded } from '../preload/support.mjs';
import { local } from '../support/index.mjs';

const { pem, env } = certificate();

/** Answers each request with its path, the size of its body and its number on that connection. */
async function serve({ require, send, receive }, pem) {
  const answer = async (request, response) => {
    request.socket.served = (request.socket.served ?? 0) + 1;
    response.end(`${request.url} ${Buffer.concat(await request.toArray()).length} #${request.socket.served}`);
  };
  const origins = [];
  for (const scheme of ['http', 'https']) {
    const server = require(scheme).createServer({ key: pem, cert: pem }, answer);
    await require('node:events').once(server.listen(0, '127.0.0.1'), 'listening');
    origins.push(`${scheme}://127.0.0.1:${server.address().port}`);
  }
  send(origins);
  await receive();
}

/** Asks each origin for /mocked and /real, with and without keep-alive, and by fetch. */
async function ask({ net, require }, setUp, origins) {
  const report = new Function(`return ${setUp}`)()(require, origins);
  const answers = [];
  for (const origin of origins) {
    const client = require(origin.split(':')[0]);
    const body = 'x'.repeat(200_000);
    for (const agent of [new client.Agent(), new client.Agent({ keepAlive: true })]) {
      for (const path of ['/mocked', '/real', '/real']) {
        const request = client.request(origin + path, { method: 'POST', agent }).end(body);
        const [response] = await require('node:events').once(request, 'response');
        answers.push((await response.toArray()).join(''));
      }
      agent.destroy();
    }
    for (const path of ['/mocked', '/real']) {
      // Whether fetch reuses a connection depends on timing.
      answers.push((await (await fetch(origin + path, { method: 'POST', body })).text()).split(' #')[0]);
    }
  }
  return { answers, report: await report?.(), ...net.stats().established };
}

/** Gives what the client saw on SDP, having checked that plain Node sees the same. */
async function compare(setUp) {
  const args = [String(setUp), await preloaded(serve, { args: [pem] }).next()];
  const [plain, { answers, report, shm, tcp }] = await Promise.all([
    local.node(ask, { args, env }).result(),
    preloaded(ask, { args, env }).result(),
  ]);
  expect([shm >= 8, tcp, plain.shm]).toEqual([true, 0, 0]);
  expect({ answers, report }).toEqual({ answers: plain.answers, report: plain.report });
  expect(answers.filter((answer) => answer.startsWith('/real 200000'))).toHaveLength(10);
  return { mocked: answers.filter((answer) => answer === 'mocked').length, report };
}

test('nock mocks some requests and lets others through', async () => {
  function setUp(require, origins) {
    for (const origin of origins)
      require('nock')(origin, { allowUnmocked: true }).persist().post('/mocked').reply(200, 'mocked');
  }
  expect((await compare(setUp)).mocked).toBe(6);
});

test('msw mocks some requests and lets others through', async () => {
  function setUp(require) {
    const handler = require('msw').http.post('*/mocked', () => new Response('mocked'));
    require('msw/node').setupServer(handler).listen({ onUnhandledRequest: 'bypass' });
  }
  expect((await compare(setUp)).mocked).toBe(6);
});

test("OpenTelemetry's spans name the peer", async () => {
  function setUp(require) {
    const {
      InMemorySpanExporter,
      NodeTracerProvider,
      SimpleSpanProcessor,
    } = require('@opentelemetry/sdk-trace-node');
    const exporter = new InMemorySpanExporter();
    const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
    provider.register();
    new (require('@opentelemetry/instrumentation-http').HttpInstrumentation)().setTracerProvider(provider);
    return async () => {
      await provider.forceFlush();
      return exporter.getFinishedSpans().map(({ attributes }) => attributes);
    };
  }
  const { report } = await compare(setUp);
  expect(report).toHaveLength(12);
  for (const attributes of report)
    expect(attributes['network.peer.address'] ?? attributes['net.peer.ip']).toBe('127.0.0.1');
});

test('leak finders and prom-client list both ends of an open connection', async () => {
  const { transport, ends, text } = await preloaded(`${import.meta.dirname}/programs/leak.cjs`).next();
  expect([transport, text.match(/^# TCPWRAP$/gm).length]).toEqual(['shm', 2]);
  for (const line of [...ends, 'nodejs_active_resources{type="TCPSocketWrap"} 2'])
    expect(text).toContain(line);
});
