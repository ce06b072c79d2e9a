// What echo.c needs of the addon. Each function ends the process if it fails.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// `interestIn` gives the events that the loop of `epoll` is waiting for.
void installHooks(int epoll, uint32_t (*interestIn)(int fd));
void announce(uint16_t port);
void expectConnect(uint16_t port);
void answer(int fd);
void awaitJoin(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
