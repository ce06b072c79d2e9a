#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>

namespace sdp::hooks {

struct Slot;

struct SystemCall {
  long number;
  std::array<long, 6> arguments;
};

// The addon calls ioctl(-1, kStandDown), so that a library that is preloaded beside it leaves all to it.
inline constexpr uint32_t kStandDown = 0x53445030;

// Where a hook that both have does more in libsdp-net.so. The addon leaves most of them null.
struct Host {
  // As connect(2), for a socket that the hook of socket(2) has seen made.
  int (*connect)(int fd, const sockaddr* address, socklen_t size) = nullptr;
  long (*systemCall)(const SystemCall& call) = nullptr;
  void (*beforeExec)() = nullptr;
  void (*afterFork)() = nullptr;  // in the child, before anything else
  // The program is about to wait for connections on a listener, or to close it.
  void (*onServing)(int listener) = nullptr;
  void (*onListenerClosing)(int listener) = nullptr;
  // A connection is about to look for its peer.
  void (*beforeJoin)() = nullptr;
  // The hooks stop following one.
  void (*onConnectionEnded)(int fd, const Slot& slot) = nullptr;
  // Whether the program is known to use its sockets only through libc.
  bool (*seesAllCalls)() = nullptr;
  bool (*isShortOfMemory)() = nullptr;
  void (*standDown)() = nullptr;
};
// Each build defines it.
extern const Host host;

}  // namespace sdp::hooks
