// Stands for libuv as a library of its own.
#include <stdlib.h>

static int (*pointer)(const char*) = atoi;

int callInLibrary(void) { return atoi("7"); }
int callThroughVariable(void) { return pointer("7"); }
void assignVariable(int (*function)(const char*)) { pointer = function; }
// The program's own pointer to one of these functions might lead into its PLT.
const void* addressInLibrary(void) { return (const void*)&pointer; }

#ifdef __GLIBC__
int versioned(const char*);
int indirect(const char*);
__asm__(".symver versioned, versioned@OLD");

int callVersioned(void) { return versioned(""); }
int callIndirect(void) { return indirect(""); }
#endif
