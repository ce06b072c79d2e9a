// Preloaded after libsdp-net.so, this makes the library's own calls of libc fail: number FAIL_FROM, and with
// FAIL_ONWARD all the later ones too. At exit it prints how many there were, and the name of the first that
// failed.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The library moves its descriptors to high numbers, and the program's calls on its own must not fail.
enum { kFirstOwnDescriptor = 64, kInternet = 2, kDuplicate = 1030, kAddSeals = 1033 };

static atomic_long calls;
static const char* _Atomic firstFailed = "";
static long failFrom;
static bool failsOnward;

static bool fails(const char* name, const void* caller) {
  Dl_info place;
  if (failFrom == 0 || !dladdr(caller, &place) || strstr(place.dli_fname, "libsdp-net") == NULL) return false;
  const long call = ++calls;
  if (call == failFrom) firstFailed = name;
  return call == failFrom || (failsOnward && call > failFrom);
}

__attribute__((constructor)) static void start(void) {
  failFrom = strtol(getenv("FAIL_FROM"), NULL, 10);  // NOLINT(concurrency-mt-unsafe)
  failsOnward = getenv("FAIL_ONWARD") != NULL;       // NOLINT(concurrency-mt-unsafe)
}

__attribute__((destructor)) static void report(void) {
  printf("{\"calls\":%ld,\"failed\":\"%s\"}\n", (long)calls, firstFailed);
}

#define FAILING(name, isOwn, result, error)                                                           \
  long name(long a, long b, long c, long d, long e, long f) {                                         \
    if ((isOwn) && fails(#name, __builtin_return_address(0))) return errno = (error), (result);       \
    return ((long (*)(long, long, long, long, long, long))dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f); \
  }
#define ALWAYS(name, error) FAILING(name, true, -1, error)
#define ON_OWN(name, error) FAILING(name, (int)a >= kFirstOwnDescriptor, -1, error)

FAILING(socket, (int)a != kInternet, -1, EMFILE)
FAILING(pthread_create, true, EAGAIN, EAGAIN)
ALWAYS(socketpair, ENFILE)
ALWAYS(epoll_create1, EMFILE)
ALWAYS(eventfd, EMFILE)
ALWAYS(memfd_create, EPERM)
ALWAYS(mmap64, ENOMEM)
ALWAYS(madvise, EPERM)
ALWAYS(open64, EACCES)
ALWAYS(readlink, EACCES)
ALWAYS(getrandom, ENOSYS)
ALWAYS(getrlimit64, EPERM)
ALWAYS(fstat64, ENOMEM)
ALWAYS(fstatfs64, EPERM)
ALWAYS(ftruncate64, EFBIG)
ALWAYS(futimens, EPERM)
ALWAYS(fchmod, EPERM)
ALWAYS(getpeername, ENOBUFS)
FAILING(fcntl64, (int)b == kDuplicate || (int)b == kAddSeals, -1, EMFILE)
ON_OWN(bind, EACCES)
ON_OWN(listen, EACCES)
ON_OWN(connect, EACCES)
ON_OWN(accept4, EMFILE)
ON_OWN(getsockopt, EPERM)
FAILING(epoll_ctl, (int)a >= kFirstOwnDescriptor && (int)b == 1 /* EPOLL_CTL_ADD */, -1, ENOSPC)
