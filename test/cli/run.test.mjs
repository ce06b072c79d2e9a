import { cpSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { local, project } from '../support/index.mjs';
import { cli, scratch, start } from './cli.mjs';

const PROGRAM = `${project}/test/install/programs/unchanged.cjs`;
const node = process.execPath;

test('preloads the Node processes beneath a command', async () => {
  const { messages } = await cli(['run', '-t', 'shm', '--', 'sh', '-c', `"${node}" "${PROGRAM}"`]);
  expect(messages).toEqual([{ text: 'hello', transport: 'shm' }]);
});

test('works from a folder with spaces and quotes in its name', async () => {
  const copy = `${scratch()}/my "best" app`;
  for (const name of ['dist', 'package.json'])
    cpSync(`${project}/${name}`, `${copy}/${name}`, { recursive: true });
  for (const name of ['build', 'node_modules']) symlinkSync(`${project}/${name}`, `${copy}/${name}`);
  const { messages } = await local
    .node(`${copy}/dist/cli/main.js`, { args: ['run', '-t', 'shm', node, PROGRAM] })
    .exit();
  expect(messages).toEqual([{ text: 'hello', transport: 'shm' }]);
});

test("keeps NODE_OPTIONS and the command's own options, and passes on rules", async () => {
  const cwd = scratch();
  writeFileSync(`${cwd}/rules`, 'use tcp client * *:*');
  const show = 'JSON.stringify([process.title, process.env.SDP_RULES, ...process.argv.slice(1)])';
  const args = ['run', '--rules', 'rules', node, '-p', show, '--', '--help', '-t'];
  const { messages } = await cli(args, { cwd, env: { NODE_OPTIONS: '--title=kept' } });
  expect(messages).toEqual([['kept', `${cwd}/rules`, '--help', '-t']]);
});

test.for([
  [['sh', '-c', 'exit 7'], 7],
  [['sh', '-c', 'kill -9 $$'], 137],
  [['/no/such/command'], 127],
  [['/etc/passwd'], 126],
])('%j gives status %i', async ([command, status]) => {
  expect(await cli(['run', '--', ...command])).toMatchObject({ status });
});

test.for(['SIGTERM', 'SIGINT'])('passes on %s', async (signal) => {
  const program = `process.on('${signal}', () => process.exit(42)); setTimeout(() => {}, 20000); console.log(1)`;
  const command = start(['run', '--', node, '-e', program]);
  await command.next();
  command.kill(signal);
  expect(await command.exit()).toMatchObject({ status: 42 });
});
