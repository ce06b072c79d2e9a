// What poll(2), select(2), epoll_wait(2) and a blocking read or write have in common.
#pragma once

#include "hooks/descriptor_table.h"
#include "hooks/sleeper.h"

namespace sdp::hooks {

// Keeps the untracked descriptors of one wait as they are, since the kernel alone is asked about those.
class Awaited {
 public:
  Awaited() = default;
  Awaited(const Awaited&) = delete;
  Awaited& operator=(const Awaited&) = delete;
  ~Awaited();

  // Each of the first may begin a join, so all of them come before any of the second.
  static void prepare(int fd);
  void add(int fd);
  // Otherwise libc's own call will do.
  bool needsHooks() const { return needsHooks_; }

 private:
  std::array<Slot*, 16> few_{};  // so that most waits allocate nothing
  std::vector<Slot*> more_;
  size_t count_ = 0;
  bool needsHooks_ = false;
};

// kNever for a null pointer or a negative count.
Time deadlineAfter(const timespec* timeout);
Time deadlineAfter(int milliseconds);
bool isValid(const timespec* timeout);

// What is left of a wait, as ppoll(2) takes it.
class TimeLeft {
 public:
  explicit TimeLeft(Time deadline);
  const timespec* get() const { return span_ ? &*span_ : nullptr; }

 private:
  std::optional<timespec> span_;
};

// As ppoll(2), with a negative errno. The handlers have run by the time that it says -EINTR, and `restarts`
// then says whether all of them asked for SA_RESTART.
int waitFor(std::span<pollfd> descriptors, const Sleeper::Until& until, bool* restarts = nullptr);
// One Sleeper::wait(), and the handlers of the signals that ended it.
int sleepOn(std::span<pollfd> descriptors, const Sleeper::Until& until, bool* restarts, bool* fromKernel);

}  // namespace sdp::hooks
