import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import net from 'node:net';
import { tmpdir } from 'node:os';
import { afterAll } from 'vitest';
import { cli } from '../cli/cli.mjs';
import { listen, local, needs, project, until } from '../support/index.mjs';

execFileSync(`${project}/test/library/build`, { stdio: ['ignore', 'ignore', 'inherit'] });
export const program = (name) => `${project}/.cache/library/${name}`;

/** Any user may write here. */
export const folder = mkdtempSync(`${tmpdir()}/sdp-library-`);
chmodSync(folder, 0o777);
afterAll(() => rmSync(folder, { recursive: true }));

/** A copy, since other users may not be able to reach the checkout. */
export const LIBRARY = `${folder}/libsdp-net.so`;
cpSync((await cli(['library'])).stdout.trim(), LIBRARY);

/** The options of a child process. */
export const underLibrary = (env) => ({ env: { LD_PRELOAD: LIBRARY, ...env } });

/** Node as `sdp-net run` starts it, with default options but for those in `env`. */
export const nodeUnderBoth = (code, args, env, nodeArgs = []) =>
  local.node(code, { ...underLibrary(env), nodeArgs: [...nodeArgs, '--require', 'sdp-net/register'], args });

export const asUser = (name) => ['setpriv', `--reuid=${name}`, `--regid=${name}`, '--clear-groups'];

export function needsRootAnd(context, ...files) {
  needs(context, process.getuid() === 0, 'it needs root, to run a server as its own user');
  for (const file of files) needs(context, existsSync(file), `${file} is missing; .ci/install installs it`);
}

export async function freePort() {
  const { server, port } = await listen(net.createServer());
  await new Promise((resolve) => server.close(resolve));
  return port;
}

export const untilListening = (port) => until(() => local.run(['ss', '-Htln', `sport = :${port}`]));

export const childrenOf = ({ pid }) =>
  readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);

/** The reports of `sdp-net stat`. */
export const stat = async (...pids) => JSON.parse((await cli(['stat', '--json', ...pids])).stdout);
export const connectionsOf = async (...pids) => (await stat(...pids)).flatMap((report) => report.connections);
export const transportsOf = async (...pids) => (await connectionsOf(...pids)).map((each) => each.transport);

/** Starts programs/echo.cc as a server. */
export async function startEcho(options, name = 'echo') {
  const server = local.spawn([program(name), 'serve'], options);
  return { server, port: await server.next() };
}

/** Makes round trips to `port`, and keeps the connection until `client.end()`. */
export async function visitEcho(port, options, name = 'echo') {
  const client = local.spawn([program(name), port, 5000], options);
  await client.printed(/finished/);
  return client;
}

/** Says which way the bytes came that an echo program has read, by the kernel's own count. */
export async function wayOf(echo) {
  echo.end();
  const { received, byKernel } = await echo.next();
  return byKernel >= received ? 'tcp' : 'shm';
}
