// Functions of the kinds that only glibc's loader knows.
#include <stdlib.h>

#ifdef __GLIBC__
int oldVersion(const char* text) { return text ? 3 : 0; }
int newVersion(const char* text) { return text ? 4 : 0; }
__asm__(".symver oldVersion, versioned@OLD");
__asm__(".symver newVersion, versioned@@NEW");

static void (*duringBinding)(void);
void runDuringBinding(void (*function)(void)) { duringBinding = function; }

static int chosen(const char* text) { return text ? 5 : 0; }
// The loader calls this once it has looked the name up, and before it writes the slot.
static void* choose(void) {
  void (*function)(void) = duringBinding;
  duringBinding = 0;
  if (function) function();
  return chosen;
}
int indirect(const char*) __attribute__((ifunc("choose")));
#endif
