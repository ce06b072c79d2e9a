// docs/security.md lists the system calls, and none may be added unnoticed.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { local, project } from '../support/index.mjs';
import { folder, LIBRARY, needsRootAnd, program } from './support.mjs';

const section = readFileSync(`${project}/docs/security.md`, 'utf8').match(/^## System calls\n([^#]+)/m)[1];
const listed = section
  .match(/^ {4}.+/gm)
  .join(' ')
  .trim()
  .split(/\s+/);

/** libc's functions that the product uses, and the system calls that each can make beyond those of memory. */
const FUNCTIONS = {
  eventfd: 'eventfd2',
  'eventfd_read eventfd_write': 'read write',
  'open fopen opendir fgets fread ferror fclose fwrite fputc fputs stderr fscanf': 'openat read write close',
  'readdir closedir': 'getdents64',
  'stat lstat fstat': 'newfstatat',
  futimens: 'utimensat',
  getrlimit: 'prlimit64',
  sysconf: 'sysinfo',
  sockatmark: 'ioctl',
  'send recv': 'sendto recvfrom',
  pread: 'pread64',
  fork: 'clone',
  raise: 'tgkill',
  'sigaction pthread_sigmask': 'rt_sigaction rt_sigprocmask',
  pthread_create: 'clone3 clone rseq set_robust_list exit',
  pthread_setname_np: 'prctl',
  'getifaddrs if_indextoname if_nametoindex': 'socket ioctl',
  // The C library's name service and loader, for allowUsers, rule files and RDMA.
  'getpwnam_r getaddrinfo dlopen': 'openat',
  syscall: 'capget',
  // Only the command line calls these.
  'setns dup getpwuid_r': 'close',
};
const WITHOUT_CALLS = new RegExp(
  `^(${[
    '_.*',
    '(napi|uv|node_api)_.*',
    '(mem(?!fd)|str|sig(add|del|empty|fill|is)).*',
    'pthread_(attr|cond|mutex|key|once|self|setcancelstate|setspecific).*',
    '(aligned_|c|m|re)alloc|malloc_trim|free|freeaddrinfo|freeifaddrs',
    'abort|environ|getenv|getauxval|program_invocation_short_name|dlsym|dlclose|f(un)?lockfile|dlerror|dladdr|dlinfo|dl_iterate_phdr|dlvsym',
    'sn?printf|fnmatch|gai_strerror|gettext|inet_(ntop|pton)|(new|use)locale',
  ].join('|')})$`,
);

test.for(['sdp_net.node', 'libsdp-net.so'])('%s imports nothing that makes another call', async (file) => {
  const imports = await local.run([
    'nm',
    '-D',
    '--undefined-only',
    '--format=just-symbols',
    `${project}/build/Release/${file}`,
  ]);
  const names = imports.match(/^\w+/gm).map((name) => name.replace(/64$/, ''));
  const callsOf = (name) =>
    Object.entries(FUNCTIONS)
      .find(([key]) => key.split(' ').includes(name))?.[1]
      .split(' ') ?? [name];
  const calls = names.filter((name) => !WITHOUT_CALLS.test(name)).flatMap(callsOf);
  expect(calls).toContain('memfd_create');
  expect(calls.filter((call) => !listed.includes(call))).toEqual([]);
});

test("a connection's life adds only listed calls to its program's", async (context) => {
  needsRootAnd(context, '/usr/bin/strace');
  const trace = async (library) => {
    const log = `${folder}/trace`;
    const wasOffTcp = await local.run([
      'strace',
      '-f',
      '-o',
      log,
      '-E',
      `LD_PRELOAD=${library}`,
      program('exchange'),
    ]);
    expect(JSON.parse(wasOffTcp)).toBe(library !== '');
    return [...new Set(readFileSync(log, 'utf8').match(/(?<=^\d+ +)\w+(?=\()/gm))];
  };
  const own = await trace('');
  expect((await trace(LIBRARY)).filter((call) => !own.includes(call) && !listed.includes(call))).toEqual([]);
});

test("they lie within systemd's @system-service, less @privileged and @resources", async (context) => {
  needsRootAnd(context, '/usr/bin/systemd-analyze');
  const callsOf = async (name) => {
    if (!name.startsWith('@')) return [name];
    const members = (await local.run(['systemd-analyze', 'syscall-filter', name])).match(
      /(?<=^ +)[@\w-]+$/gm,
    );
    return (await Promise.all(members.map(callsOf))).flat();
  };
  const [allowed, ...refused] = await Promise.all(
    ['@system-service', '@privileged', '@resources'].map(callsOf),
  );
  expect(listed.filter((call) => !allowed.includes(call) || refused.flat().includes(call))).toEqual([]);
});
