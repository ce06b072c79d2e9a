// An addon that uses a socket's descriptor itself. It needs no headers of Node's, since it does its work as
// it loads.
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

// It echoes one message on the descriptor FD, after the wait that WAY names.
// NOLINTBEGIN(concurrency-mt-unsafe)
void* napi_register_module_v1(void* env, void* exports) {
  (void)env;
  const char* way = getenv("WAY");
  const char* number = getenv("FD");
  if (!way || !number) return exports;
  int fd = (int)strtol(number, NULL, 10);
  if (strcmp(way, "dup") == 0) fd = dup(fd);
  if (strcmp(way, "poll") == 0 && poll(&(struct pollfd){fd, POLLIN, 0}, 1, 5000) != 1) abort();
  fd_set readable = {0};
  FD_SET(fd, &readable);
  if (strcmp(way, "select") == 0 && select(fd + 1, &readable, NULL, NULL, &(struct timeval){5, 0}) != 1)
    abort();
  // The bytes that were handed back may take a moment to come again.
  char text[64];
  ssize_t count = -1;
  for (int tries = 0; tries < 5000 && count < 0; tries++, usleep(1000))
    count = recv(fd, text, sizeof text, 0);
  if (count <= 0 || send(fd, text, count, 0) != count) abort();
  if (strcmp(way, "dup") == 0) close(fd);
  return exports;
}
// NOLINTEND(concurrency-mt-unsafe)
