// The hooks, and what each calls for a descriptor that is none of its business. calls.def lists them.
#pragma once

#include <aio.h>
#include <dlfcn.h>
#include <poll.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <type_traits>

namespace sdp::hooks {

using SignalHandler = void (*)(int);

#define SDP_ESSENTIAL(name, Result, ...) extern "C" [[gnu::used]] Result sdp_##name(__VA_ARGS__);
#include "hooks/calls.def"

// One of libc's functions, or that of whoever hooked it earlier. Another library's start-up code may call a
// hook before ours has run, so it can find itself.
template <typename Function>
struct NextCall {
  Function* find() {
    if (function == nullptr) function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
    return function;
  }
  // A program that looks for a call at run time finds the hook even where libc is too old to have it.
  template <typename... Arguments>
  auto operator()(Arguments... arguments) {
    using Result = decltype(function(arguments...));
    if constexpr (std::is_integral_v<Result>) {
      if (find() == nullptr) return errno = ENOSYS, Result{-1};
    }
    return find()(arguments...);
  }

  const char* name;
  Function* function = nullptr;
};

struct Next {
#define SDP_ESSENTIAL(name, Result, ...) NextCall<Result(__VA_ARGS__)> name{#name};
#include "hooks/calls.def"
};
inline constinit Next next{};

// Turns a count or a negative errno into libc's form, and back.
inline ssize_t toLibc(int64_t result) {
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}
inline int64_t fromLibc(ssize_t result) { return result < 0 ? -errno : result; }

}  // namespace sdp::hooks
