// What happens at load, which is only to look things up, and how the library ties in with the hooks.
#include <fcntl.h>

#include <cstring>

#include "engine/clock.h"
#include "fabric/os/descriptor.h"
#include "hooks/libc.h"
#include "library/heap.h"
#include "library/host.h"
#include "library/listeners.h"
#include "library/settings.h"
#include "library/signals.h"
#include "library/stat.h"

namespace sdp::library {
namespace {

// dlsym(3) is not safe in a signal handler, nor in the child of a program with threads.
__attribute__((constructor)) void onLoad() {
  const int error = errno;
#define SDP_ESSENTIAL(name, ...) hooks::next.name.find();
#include "hooks/calls.def"
  dlerror();  // NOLINT(concurrency-mt-unsafe): it clears only this thread's message
  saveEnvironment();
  errno = error;
}

// liburing makes its system calls itself, so a ring shows only among the mappings.
bool hasRing() {
  constexpr std::string_view kName = "[io_uring]";
  const Descriptor maps(open("/proc/self/maps", O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> text{};
  // The kernel gives whole lines.
  for (ssize_t count = 0; (count = read(maps.get(), text.data(), text.size())) > 0;) {
    if (memmem(text.data(), count, kName.data(), kName.size()) != nullptr) return true;
  }
  return false;
}

bool seesAllCalls() {
  static constinit Time lookAgainAt{};
  if (const Time now = engine::steadyNow(); now >= lookAgainAt)
    lookAgainAt = hasRing() ? kNever : now + std::chrono::seconds(1);
  return lookAgainAt != kNever;
}

void beforeJoin() {
  deferSignalsFromNowOn();
  becomeVisible();
}

void afterFork() {
  resetHeap();
  resetListenersInChild();
  resetStatInChild();
}

}  // namespace
}  // namespace sdp::library

constinit const sdp::hooks::Host sdp::hooks::host{.connect = library::connectSocket,
                                                  .systemCall = library::systemCall,
                                                  .beforeExec = library::beforeExec,
                                                  .afterFork = library::afterFork,
                                                  .onServing = library::onServing,
                                                  .onListenerClosing = library::onListenerClosing,
                                                  .beforeJoin = library::beforeJoin,
                                                  .onConnectionEnded = library::countEnded,
                                                  .seesAllCalls = library::seesAllCalls,
                                                  .isShortOfMemory = library::isHeapShort,
                                                  .standDown = library::standDown};
