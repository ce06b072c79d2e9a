import { spawn } from 'node:child_process';
import { onTestFailed, onTestFinished, TestRunner } from 'vitest';
import { Child } from './child.mjs';
import { Host, project } from './host.mjs';

class Local extends Host {
  address = '127.0.0.1';
  address6 = '::1';

  start(label, [program, ...args], messageFd, { env, cwd = project, uid, input }) {
    const spawned = spawn(program, args, {
      cwd,
      env: { ...process.env, ...env },
      uid,
      gid: uid,
      stdio: messageFd === 3 ? ['pipe', 'pipe', 'pipe', 'pipe'] : 'pipe',
    });
    const child = new Child(
      label,
      ({ type, base64, signal }) => {
        if (type === 'write') spawned.stdin.write(base64, 'base64');
        else if (type === 'end') spawned.stdin.end();
        else spawned.kill(signal);
      },
      messageFd,
    );
    child.pid = spawned.pid;
    spawned.stdin.on('error', () => {}); // A child that has ended shows in its exit status.
    spawned.on('error', (error) => child.handle({ fd: 2, text: error.message }));
    spawned.on('close', (status, signal) => child.handle({ done: { status, signal } }));
    for (const fd of [1, 2, 3]) {
      spawned.stdio[fd]?.setEncoding('utf8').on('data', (text) => child.handle({ fd, text }));
    }
    if (input !== undefined) child.end(input);

    if (TestRunner.getCurrentTest()) {
      onTestFailed(() => child.output && console.error(child.describe()));
      onTestFinished(async () => {
        spawned.kill('SIGKILL');
        await child.exit();
      });
    }
    return child;
  }
}

/** This machine. What a test starts is killed after it; a hook must wait for what it starts. */
export const local = new Local();
