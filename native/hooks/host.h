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

// Where a hook that both have does more in libsdp-net.so. In the addon each is null.
struct Host {
  // As connect(2), for a socket that the hook of socket(2) has seen made.
  int (*connect)(int fd, const sockaddr* address, socklen_t size);
  long (*systemCall)(const SystemCall& call);
  void (*beforeExec)();
  void (*afterFork)();  // in the child, before anything else
  // The program is about to wait for connections on a listener, or to close it.
  void (*onServing)(int listener);
  void (*onListenerClosing)(int listener);
  // A connection is about to look for its peer.
  void (*beforeJoin)();
  // The hooks stop following one.
  void (*onConnectionEnded)(int fd, const Slot& slot);
  // Whether the program is known to use its sockets only through libc.
  bool (*seesAllCalls)();
  bool (*isShortOfMemory)();
  void (*standDown)();
};
// Each build defines it.
extern const Host host;

}  // namespace sdp::hooks
