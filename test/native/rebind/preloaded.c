// Stands for a sanitizer, or with REFUSE for a sandbox that lets only one page be made writable.
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int atoi(const char* text) { return text ? 9 : 0; }

int mprotect(void* address, size_t length, int protection) {
  static int granted;
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (getenv("REFUSE") && (protection & PROT_WRITE) && granted++ > 0) {
    errno = EACCES;
    return -1;
  }
  return (int)syscall(SYS_mprotect, address, length, protection);
}
