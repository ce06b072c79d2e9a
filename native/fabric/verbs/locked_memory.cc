#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/locked_memory.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>

#include "fabric/os/proc_file.h"
#include "fabric/os/system_failure.h"

namespace sdp::verbs {
namespace {

// The limit is the whole process's.
std::atomic<size_t> allLocked = 0;
std::atomic<size_t> largeLocked = 0;

bool exemptFromLimit() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> data{};
  return syscall(SYS_capget, &header, data.data()) == 0 && (data[0].effective & (1U << CAP_IPC_LOCK)) != 0;
}

size_t pageSize() {
  static const auto size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

size_t left(size_t limit, size_t used) { return limit - std::min(limit, used); }

std::string kibibytes(size_t bytes) { return std::to_string((bytes + 1023) / 1024) + " KiB"; }

std::optional<size_t> softLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

// What the kernel holds against the limit. Beside our buffers, that is the rings of most adapters' queues.
std::optional<size_t> pinnedBytes() {
  constexpr const char* kField = "\nVmPin:";
  const std::string status = readText("/proc/self/status").value_or("");
  const char* field = std::strstr(status.c_str(), kField);
  if (field == nullptr) return std::nullopt;
  return std::strtoull(field + std::strlen(kField), nullptr, 10) * 1024;
}

Failure overLimit(size_t limit, size_t pinned, size_t wanted) {
  const size_t buffers = allLocked;
  const std::string queues =
      pinned > buffers ? "the adapter's queues " + kibibytes(pinned - buffers) + ", " : "";
  return {Cause::kLockedMemory, ENOMEM,
          "RLIMIT_MEMLOCK is " + kibibytes(limit) + ", buffers hold " + kibibytes(buffers) + ", " + queues +
              "and up to " + kibibytes(wanted) + " more was needed"};
}

}  // namespace

size_t roundUpToPages(size_t bytes) { return (bytes + pageSize() - 1) / pageSize() * pageSize(); }

LockLimit::LockLimit() {
  if (const auto limit = softLimit(); limit && !exemptFromLimit()) bytes_ = *limit;
}

size_t LockLimit::room(Use use) const {
  const size_t room = left(bytes_, allLocked.load(std::memory_order_relaxed));
  if (use == Use::kSmall) return room;
  // The 9/16 that remain of the usual 8 MiB hold the first buffers of 300 connections.
  const size_t share = bytes_ / 16 * (use == Use::kLargeSend ? 7 : 5);
  return std::min(room, left(share, largeLocked.load(std::memory_order_relaxed)));
}

Failure LockLimit::shortage(size_t wanted) const { return overLimit(bytes_, 0, wanted); }

Failure LockLimit::explain(const char* call, int error, size_t wanted) {
  const auto limit = softLimit();
  // A limit of 0 gives EPERM.
  if (!limit || (error != ENOMEM && (error != EPERM || *limit != 0))) return systemFailure(call, error);
  // An adapter that has run out of something else says ENOMEM too. CAP_IPC_LOCK in a user namespace doesn't
  // lift the limit, so only being past it shows that it is lifted.
  const auto pinned = pinnedBytes();
  const bool otherCause = pinned && (*pinned + wanted <= *limit || (*pinned > *limit && exemptFromLimit()));
  return otherCause ? systemFailure(call, error) : overLimit(*limit, pinned.value_or(0), wanted);
}

Registration::Registration(ibv_pd* domain, Bytes bytes, int access, Use use, Counters& counters,
                           std::optional<uint64_t> alias)
    : lockedBytes_(roundUpToPages(reinterpret_cast<uintptr_t>(bytes.data()) % pageSize() + bytes.size())),
      use_(use),
      counters_(counters) {
  void* start = const_cast<std::byte*>(bytes.data());
  errno = 0;
  region_.reset(alias ? lib.regMrIova(domain, start, bytes.size(), *alias, access)
                      : lib.regMr(domain, start, bytes.size(), access));
  if (!region_) return;
  allLocked += lockedBytes_;
  if (use_ != Use::kSmall) largeLocked += lockedBytes_;
  counters_.registrations++;
  counters_.registeredBytes += lockedBytes_;
}

Registration::~Registration() {
  if (!region_) return;
  region_.reset();
  allLocked -= lockedBytes_;
  if (use_ != Use::kSmall) largeLocked -= lockedBytes_;
  counters_.registeredBytes -= lockedBytes_;
}

}  // namespace sdp::verbs
#endif
