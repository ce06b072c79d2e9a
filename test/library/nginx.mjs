// Debian's nginx, which listens as root and serves as its own user.
import { writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { local } from '../support/index.mjs';
import { folder, underLibrary, untilListening } from './support.mjs';

/** Runs it under the library until the test ends. `http` is the body of that block, and listens on `port`. */
export async function runNginx(context, { port, http, env, errorLog = 'stderr' }) {
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (kind) => `${kind}_temp_path ${kind};`,
  );
  writeFileSync(
    `${folder}/nginx.conf`,
    `daemon off; user www-data; worker_processes 2; pid nginx.pid; events {}
    http { access_log off; keepalive_requests 1000000; ${temporary.join(' ')} ${http} }`,
  );
  const command = ['/usr/sbin/nginx', '-p', folder, '-c', 'nginx.conf', '-e', errorLog];
  const nginx = local.spawn(command, underLibrary(env));
  // Killed outright, it would leave its workers behind.
  context.onTestFinished(async () => {
    nginx.kill('SIGTERM');
    expect(await nginx.exit()).toMatchObject({ status: 0, stderr: '' });
  });
  await untilListening(port);
  return nginx;
}
