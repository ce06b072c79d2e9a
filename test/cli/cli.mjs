import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { local, project } from '../support/index.mjs';

export const BIN = path.join(project, 'dist/cli/main.js');

/** Starts `sdp-net ARGS` here, or on a guest. */
export const start = (args, options = {}, host = local) => host.node(BIN, { args, ...options });

/** Runs it to its end. The JSON lines of its output are in `messages`. */
export const cli = (args, options = {}, host = local) => start(args, { input: '', ...options }, host).exit();

/** The port on which a started command says that it listens. */
export const portOf = async (command) =>
  Number((await command.printed(/listening on \S*?(?::|port )(\d+) /))[1]);

export function scratch() {
  const directory = mkdtempSync(path.join(tmpdir(), 'sdp-cli-'));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}
