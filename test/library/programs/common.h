// What the test programs share. They know nothing of sdp-net, and run the same with and without it.
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <utility>
#include <vector>

inline void require(bool holds, const char* text, int line) {
  if (holds) return;
  std::fprintf(stderr, "line %d: not so: %s (errno %d)\n", line, text, errno);
  _exit(1);
}
#define REQUIRE(...) require(bool(__VA_ARGS__), #__VA_ARGS__, __LINE__)

inline void pauseFor(int milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

// Every stream carries these bytes, so a reader can check them by their offset.
inline std::string patternAt(uint64_t offset, size_t size) {
  std::string bytes(size, 0);
  for (char& byte : bytes) byte = static_cast<char>('!' + (offset++ * 2654435761U >> 13) % 90);
  return bytes;
}

inline sockaddr_in addressOf(int socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  REQUIRE(getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) == 0);
  return address;
}

inline int listenOnLoopback() {
  const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  REQUIRE(bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  REQUIRE(listen(listener, 64) == 0);
  return listener;
}

inline int setOption(int socket, int level, int name, const auto& value) {
  return setsockopt(socket, level, name, &value, sizeof value);
}

inline int withoutDelay(int socket) {
  REQUIRE(setOption(socket, IPPROTO_TCP, TCP_NODELAY, 1) == 0);
  return socket;
}

inline int connectTo(const sockaddr_in& address,
                     int socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  REQUIRE(connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  return withoutDelay(socket);
}

inline int acceptFrom(int listener) {
  return withoutDelay(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
}

// The bytes that have reached the socket over TCP.
inline uint64_t receivedByKernel(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info.tcpi_bytes_received;
}

inline void setBlocking(int fd, bool blocks) {
  const int flags = fcntl(fd, F_GETFL);
  REQUIRE(fcntl(fd, F_SETFL, blocks ? flags & ~O_NONBLOCK : flags | O_NONBLOCK) == 0);
}

inline void handle(int signal, void (*handler)(int), int flags = 0) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = flags;
  REQUIRE(sigaction(signal, &action, nullptr) == 0);
}

// SIGALRM comes this often. Zero stops it.
inline void tickEvery(int microseconds) { ualarm(microseconds, microseconds); }

inline int statusOf(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0) REQUIRE(errno == EINTR);
  return status;
}

inline pid_t inChild(auto body) {
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child > 0) return child;
  body();
  _exit(0);
}

// Sends `fd` over a Unix socket, and returns the descriptor that comes out of it.
inline int passThroughUnixSocket(int fd) {
  std::array<int, 2> pair{};
  REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair.data()) == 0);
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof fd)> control{};
  msghdr message{};
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  cmsghdr* part = CMSG_FIRSTHDR(&message);
  *part = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(part), &fd, sizeof fd);
  REQUIRE(sendmsg(pair[0], &message, 0) == 0 && recvmsg(pair[1], &message, MSG_CMSG_CLOEXEC) == 0);
  std::memcpy(&fd, CMSG_DATA(part), sizeof fd);
  for (const int each : pair) close(each);
  return fd;
}
