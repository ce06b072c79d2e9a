// As echo.cjs, for a C library that has no Node here. It makes the calls that libuv would.
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "module.h"

// The hooks refuse a program that doesn't import these.
void* const passingCalls[] = {(void*)sendmsg, (void*)recvmsg};

static int epoll;
static uint32_t interest;

static long check(long result, const char* call) {
  if (result >= 0) return result;
  perror(call);
  _exit(1);
}
#define CHECK(call) check(call, #call)

static uint32_t interestIn(int fd) { return fd >= 0 ? interest : 0; }

static void waitFor(int fd, uint32_t events) {
  struct epoll_event ready[8] = {{.events = events, .data.fd = fd}};
  if (events != interest) CHECK(epoll_ctl(epoll, interest == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd, ready));
  interest = events;
  while (CHECK(epoll_pwait(epoll, ready, 8, -1, NULL)) == 0) {
  }
}

static int acceptOne(struct sockaddr_in address) {
  const int listener = (int)CHECK(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  socklen_t size = sizeof address;
  CHECK(bind(listener, (struct sockaddr*)&address, size));
  CHECK(listen(listener, 1));
  CHECK(getsockname(listener, (struct sockaddr*)&address, &size));
  announce(ntohs(address.sin_port));
  dprintf(STDOUT_FILENO, "{\"port\":%d}\n", ntohs(address.sin_port));
  const int fd = (int)CHECK(syscall(SYS_accept4, listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
  answer(fd);
  return fd;
}

static int connectTo(struct sockaddr_in address, uint16_t port) {
  const int fd = (int)CHECK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  address.sin_port = htons(port);
  expectConnect(port);
  if (connect(fd, (struct sockaddr*)&address, sizeof address) != 0 && errno != EINPROGRESS)
    check(-1, "connect");
  return fd;
}

static void writeAll(int fd, char* bytes, size_t size) {
  while (size > 0) {
    const struct iovec halves[] = {{bytes, size / 2}, {bytes + size / 2, size - size / 2}};
    const ssize_t count = size % 2 == 0 ? writev(fd, halves, 2) : write(fd, bytes, size);
    if (count < 0 && errno == EAGAIN) {
      waitFor(fd, EPOLLOUT);
      continue;
    }
    bytes += CHECK(count);
    size -= count;
  }
}

static void echo(int fd) {
  static char bytes[65536];
  for (ssize_t count = -1; count != 0;) {
    waitFor(fd, EPOLLIN);
    count = read(fd, bytes, sizeof bytes);
    if (count >= 0 || errno != EAGAIN) writeAll(fd, bytes, CHECK(count));
  }
  CHECK(shutdown(fd, SHUT_WR));
  CHECK(syscall(SYS_close, fd));
}

static int handOver(int fd) {
  char byte;
  CHECK(read(STDIN_FILENO, &byte, 1));
  if (CHECK(fork()) == 0) {
    int nonBlocking = 0;
    CHECK(dup2(fd, STDIN_FILENO));
    CHECK(dup2(fd, STDOUT_FILENO));
    CHECK(ioctl(STDIN_FILENO, FIONBIO, &nonBlocking));
    CHECK(execl("/bin/cat", "cat", NULL));
  }
  int status;
  CHECK(wait(&status));
  return status != 0;
}

int main(int count, char** arguments) {
  const struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  epoll = (int)CHECK(epoll_create1(EPOLL_CLOEXEC));
  installHooks(epoll, interestIn);
  const int fd = count > 2 ? connectTo(loopback, atoi(arguments[2])) : acceptOne(loopback);
  awaitJoin();
  dprintf(STDOUT_FILENO, "{\"transport\":\"shm\"}\n");
  if (strcmp(arguments[1], "hand-over") == 0) return handOver(fd);
  echo(fd);
  return 0;
}
