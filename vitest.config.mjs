import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

const rdma = {
  name: 'rdma',
  include: ['test/rdma/**/*.test.mjs'],
  globalSetup: 'test/support/guests/global-setup.mjs',
  // Every file uses the same two hosts.
  fileParallelism: false,
  testTimeout: 120_000,
  hookTimeout: 60_000,
  sequence: { groupOrder: 2 },
};

const building = { hookTimeout: 600_000, sequence: { groupOrder: 3 } };

const projects = [
  {
    test: {
      name: 'local',
      include: ['test/**/*.test.mjs'],
      exclude: [
        'test/native/*.test.mjs',
        'test/rdma/**',
        'test/heavy/**',
        'test/library/**',
        'test/install/**',
        'test/release/**',
        'test/silence/**',
        '**/node_modules/**',
      ],
      testTimeout: 30_000,
      hookTimeout: 30_000,
      sequence: { groupOrder: 0 },
    },
  },
  {
    test: {
      name: 'library',
      include: ['test/library/*.test.mjs'],
      testTimeout: 60_000,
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
  { test: { ...building, name: 'native', include: ['test/native/*.test.mjs'], testTimeout: 900_000 } },
  // It only waits, so it goes beside the compiler.
  { test: { ...building, name: 'silence', include: ['test/silence/*.test.mjs'], testTimeout: 180_000 } },
  { test: rdma },
];

// It compiles the addon several times over.
const install = {
  ...building,
  name: 'install',
  include: ['test/install/**/*.test.mjs'],
  testTimeout: 600_000,
};
const slow = { ...rdma, name: 'slow', include: ['test/rdma/slow*.mjs'], testTimeout: 1_800_000 };
const slowLocal = {
  name: 'slow-local',
  include: ['test/slow/*.mjs'],
  fileParallelism: false,
  testTimeout: 900_000,
};
const release = { ...install, name: 'release', include: ['test/release/*.test.mjs'] };
const modes = {
  full: [...projects, { test: install }],
  slow: [{ test: slow }, { test: slowLocal }],
  release: [{ test: release }],
};

export default defineConfig(({ mode }) => ({
  // The default leaves a core to vitest itself, but the tests spend much of their time waiting.
  test: { maxWorkers: availableParallelism(), projects: modes[mode] ?? projects },
}));
