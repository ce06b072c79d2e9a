// Rebinding under each target's own dynamic loader.
import { beforeAll, describe } from 'vitest';
import { compilerFor, TARGETS } from '../../scripts/targets.mjs';
import { testRebinding } from '../native/rebind/suite.mjs';
import { local } from '../support/index.mjs';

let arm64;
beforeAll(async () => {
  arm64 = (await local.run(['test/release/fetch-arm64'])).trim();
});

describe.for(TARGETS)('$name', (target) => {
  testRebinding({
    libc: target.libc,
    cc: () => [compilerFor(target)[0], 'cc', '-target', target.triple, '-dynamic', '-fno-sanitize=all'],
    cxx: () => compilerFor(target),
    launch(env) {
      const settings = Object.entries(env).map((entry) => entry.join('='));
      if (target.arch === 'x64') return ['env', ...settings];
      return ['qemu-aarch64', '-L', arm64, ...settings.flatMap((setting) => ['-E', setting])];
    },
  });
});
