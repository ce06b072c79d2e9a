#include "socket/process.h"

#include <sys/resource.h>

#include "fabric/os/system_failure.h"
#include "fabric/os/unix_socket.h"
#include "socket/limits.h"

namespace sdp::sockets {
namespace {

constexpr uint64_t kDescriptorShare = 8;
// The engine's, the probe, netlink, and the hooks' own.
constexpr uint64_t kFixedDescriptors = 8;
constexpr uint64_t kDescriptorsPerLink = 2;
constexpr uint32_t kUnansweredAllowed = 2;
constexpr size_t kMostDestinations = 4096;

}  // namespace

Process::Process() : engine_(limits().budget) {
  if (Descriptor otherEnd; engine_.isOpen()) openUnixPair(probe_, otherEnd);
}

Process* Process::open(Failure& failure) {
  if (Process* process = get()) return process;
  const OwnCalls own;
  std::unique_ptr<Process> made(new Process);
  if (!made->probe_) {
    failure = isOutOfDescriptors(errno) ? Failure{Cause::kDescriptors, EMFILE} : systemFailure("socketpair");
    return nullptr;
  }
  // Another thread may have been first.
  Process* first = nullptr;
  return instance_.compare_exchange_strong(first, made.get()) ? made.release() : first;
}

void Process::abandon() {
  instance_ = nullptr;
  engine::ProcessEngine::onFork();
  Budget& budget = limits().budget;
  budget.bytes = budget.largeSockets = budget.claimants = budget.slotWaiters = 0;
}

Failure Process::checkDescriptors(int newest) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return systemFailure("getrlimit");
  const uint64_t share = limit.rlim_cur / kDescriptorShare;
  const uint64_t used = kFixedDescriptors + descriptors_ + kDescriptorsPerLink * engine_.links().count();
  if (used < share && static_cast<uint64_t>(newest) < limit.rlim_cur - share) return {};
  return {Cause::kDescriptors, EMFILE, "the limit on open files is " + std::to_string(limit.rlim_cur)};
}

bool Process::isUnresponsive(const std::string& destination) const {
  const auto entry = unanswered_.find(destination);
  return entry != unanswered_.end() && entry->second > kUnansweredAllowed;
}

void Process::onUnanswered(const std::string& destination) {
  if (unanswered_.size() == kMostDestinations) unanswered_.clear();
  unanswered_[destination]++;
}

}  // namespace sdp::sockets
