import { expect, test } from 'vitest';
import { local } from '../support/index.mjs';

const ADDED = ['configure', 'connections', 'devices', 'stats'];
const REPLACED = ['Server', 'Socket', 'Stream', 'connect', 'createConnection', 'createServer'];

test('import and require give all of node:net, and four names more', async () => {
  const { required, imported, same } = await local.call(async ({ require }, specifier) => {
    const compare = (ours, theirs) => {
      const [names, theirNames] = [ours, theirs].map((each) => Object.getOwnPropertyNames(each).sort());
      return {
        added: names.filter((name) => !theirNames.includes(name)),
        missing: theirNames.filter((name) => ours[name] === undefined),
        replaced: theirNames.filter((name) => name !== 'default' && ours[name] !== theirs[name]),
      };
    };
    const [module, object] = [await import(specifier), require(specifier)];
    return {
      required: compare(object, require('node:net')),
      imported: compare(module, await import('node:net')),
      same: module.default === object && Object.keys(object).every((name) => module[name] === object[name]),
    };
  }, 'sdp-net');
  const expected = { added: ADDED, missing: [], replaced: REPLACED };
  expect({ required, imported, same }).toEqual({ required: expected, imported: expected, same: true });
});

test('an export can be mocked, and the aliases hold', async () => {
  const results = await local.call(({ net, require }) => {
    const aliases = [net.connect === net.createConnection, net.Stream === net.Socket];
    require('node:test').mock.method(net, 'connect', () => 'mocked');
    return [...aliases, net.connect()];
  });
  expect(results).toEqual([true, true, 'mocked']);
});
