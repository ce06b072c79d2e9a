// Stands for Node. Each argument is a step, and most steps print a line.
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int callInLibrary(void);
int callThroughVariable(void);
void assignVariable(int (*function)(const char*));
const void* addressInLibrary(void);
int callVersioned(void);
int callIndirect(void);
void runDuringBinding(void (*function)(void));

static void* copies[3];
static const char* name = "atoi";
static pthread_barrier_t start;

static const char* rebind(int copy, const void* anchor, bool requireMissing) {
  const char* (*function)(const char*, int, const void*, bool) = dlsym(copies[copy], "rebind");
  return function(name, copy, anchor, requireMissing);
}

static void restore(int copy) { ((void (*)(void))dlsym(copies[copy], "restore"))(); }

#ifdef CANONICAL
// The loader can't write here, so the linker must give the function an address in the program's PLT.
__asm__(".pushsection .rodata; .balign 8; constantPointer: .quad atoi; .popsection");
extern int (*const constantPointer)(const char*) __attribute__((visibility("hidden")));
static int callInProgram(void) { return constantPointer("7"); }
#else
static int callInProgram(void) { return atoi("7"); }
#endif

static int another(const char* text) { return text ? 8 : 0; }

// The protection of each page of the program and the library, however the kernel has grouped them.
static void printProtections(void) {
  FILE* maps = fopen("/proc/self/maps", "re");
  char line[1024];
  while (fgets(line, sizeof line, maps)) {
    if (!strstr(line, "/program") && !strstr(line, "/library")) continue;
    char* rest;
    const uintptr_t first = strtoul(line, &rest, 16);
    const uintptr_t end = strtoul(rest + 1, &rest, 16);
    for (uintptr_t page = first; page < end; page += 4096) printf("%.4s", rest + 1);
  }
  fclose(maps);
  puts("");
}

static void* rebindAtOnce(void* copy) {
  pthread_barrier_wait(&start);
  return (void*)rebind(*(int*)copy, addressInLibrary(), false);
}

static void race(void) {
  static int numbers[] = {1, 2};
  pthread_t threads[2];
  pthread_barrier_init(&start, NULL, 3);
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, rebindAtOnce, &numbers[i]);
  pthread_barrier_wait(&start);
  int wrong = 0;
  for (int i = 0; i < 20000; i++) {
    const int result = callInLibrary();
    wrong += result != 7 && result != 71 && result != 72 && result != 712 && result != 721;
  }
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  printf("%d wrong\n", wrong);
}

static void rebindBoth(void) {
  for (int copy = 1; copy <= 2; copy++) puts(rebind(copy, addressInLibrary(), false));
}

static void take(const char* step) {
#define ON(text) if (strcmp(step, text) == 0)
  ON("call") printf("%d %d %d\n", callInProgram(), callInLibrary(), callThroughVariable());
  ON("rebind") puts(rebind(1, addressInLibrary(), false));
  ON("rebind-second") puts(rebind(2, addressInLibrary(), false));
  ON("rebind-program") puts(rebind(1, NULL, false));
  ON("require-missing") puts(rebind(1, addressInLibrary(), true));
  ON("restore") restore(1);
  ON("restore-second") restore(2);
  ON("assign") assignVariable(another);
  ON("call-unused") printf("%ld\n", ((long (*)(void))dlsym(copies[1], "callUnused"))());
  ON("protections") printProtections();
  ON("race") race();
#ifdef __GLIBC__
  ON("use-versioned") name = "versioned";
  ON("use-indirect") name = "indirect";
  ON("call-versioned") printf("%d\n", callVersioned());
  ON("call-indirect") printf("%d\n", callIndirect());
  ON("rebind-during-binding") runDuringBinding(rebindBoth);
#endif
}

int main(int count, char** steps) {
  copies[1] = dlopen("./copy-1.so", RTLD_NOW);
  copies[2] = dlopen("./copy-2.so", RTLD_NOW);
  if (!copies[1] || !copies[2]) return 1;
  for (int i = 1; i < count; i++) take(steps[i]);
  return 0;
}
