import { expect, test } from 'vitest';
import { local, pair, pattern, patternChecker, readPattern, until, writePattern } from './index.mjs';

test('the pattern crosses a pair', async () => {
  const { client, peer } = await pair();
  const [length] = await Promise.all([
    readPattern(peer),
    writePattern(client, 300_000).then(() => client.end()),
  ]);
  expect(length).toBe(300_000);
});

test('the checker notices a missing byte', () => {
  const check = patternChecker();
  check(pattern(100_000));
  expect(() => check(pattern(10, 100_001))).toThrow('offset 100000');
});

test('until gives up', () => expect(until(() => false, 10)).rejects.toThrow('still false'));

test('a child takes arguments, an environment and messages', async () => {
  const child = local.node(
    async ({ net, receive }, first) => [first, process.env.SECOND, await receive(), typeof net.stats],
    { args: [1], env: { SECOND: '2' } },
  );
  child.send(3);
  expect(await child.result()).toEqual([1, '2', 3, 'function']);
});
