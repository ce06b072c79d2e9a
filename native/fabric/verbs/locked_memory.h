// The process's RLIMIT_MEMLOCK, which every registration counts against.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>

#include "fabric/verbs/library.h"
#include "fabric/verbs/verbs.h"

namespace sdp::verbs {

// Large uses share part of the limit, so that the rest is always there for new connections.
enum class Use : uint8_t {
  kSmall,
  kLargeReceive,
  kLargeSend,  // may take a little more, so that large receive buffers can't starve the senders
};

// The limit as it was when this was made.
class LockLimit {
 public:
  LockLimit();

  size_t bytes() const { return bytes_; }
  // How much more may be registered. Makes no system call.
  size_t room(Use use) const;
  // States the amounts.
  Failure shortage(size_t wanted) const;
  // For a call that locks up to `wanted` bytes, as making a queue does on most adapters.
  static Failure explain(const char* call, int error, size_t wanted);

 private:
  static constexpr size_t kNone = std::numeric_limits<size_t>::max();
  size_t bytes_ = kNone;
};

size_t roundUpToPages(size_t bytes);

// A memory region, counted for as long as it lives.
class Registration {
 public:
  // Check the result; errno says why it failed. Work requests name the bytes by `alias`, if there is one.
  Registration(ibv_pd* domain, Bytes bytes, int access, Use use, Counters& counters,
               std::optional<uint64_t> alias = std::nullopt);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

  explicit operator bool() const { return region_ != nullptr; }
  ibv_mr* get() const { return region_.get(); }

 private:
  Region region_;
  size_t lockedBytes_;
  Use use_;
  Counters& counters_;
};

}  // namespace sdp::verbs
