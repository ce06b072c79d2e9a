import { defineConfig } from 'vitest/config';

const rdma = {
  name: 'rdma',
  include: ['test/rdma/**/*.test.mjs'],
  globalSetup: 'test/rxe/global-setup.mjs',
  // Every file uses the same two hosts.
  fileParallelism: false,
  testTimeout: 120_000,
  hookTimeout: 60_000,
  sequence: { groupOrder: 2 },
};

const projects = [
  {
    test: {
      name: 'native',
      include: ['test/native.test.mjs'],
      testTimeout: 900_000,
      sequence: { groupOrder: 4 },
    },
  },
  {
    test: {
      name: 'local',
      include: ['test/**/*.test.mjs'],
      exclude: [
        'test/native.test.mjs',
        'test/rdma/**',
        'test/heavy/**',
        'test/package/**',
        '**/node_modules/**',
      ],
      testTimeout: 30_000,
      hookTimeout: 30_000,
      sequence: { groupOrder: 0 },
    },
  },
  {
    test: {
      name: 'heavy',
      include: ['test/heavy/**/*.test.mjs'],
      fileParallelism: false,
      testTimeout: 120_000,
      sequence: { groupOrder: 1 },
    },
  },
  {
    test: {
      name: 'package',
      include: ['test/package/**/*.test.mjs'],
      // One build fills the compiler's cache for the next.
      fileParallelism: false,
      testTimeout: 300_000,
      hookTimeout: 300_000,
      sequence: { groupOrder: 3 },
    },
  },
  { test: rdma },
];

const slow = { ...rdma, name: 'slow', include: ['test/rdma/slow.mjs'], testTimeout: 1_800_000 };

export default defineConfig(({ mode }) => ({
  test: { projects: mode === 'slow' ? [{ test: slow }] : projects },
}));
