import { testRebinding } from './rebind/suite.mjs';

testRebinding({
  libc: 'glibc',
  cc: () => ['cc'],
  cxx: () => ['c++', '-std=c++20', '-O1'],
  launch: (env) => ['env', ...Object.entries(env).map((entry) => entry.join('='))],
});
