#include "socket/process.h"

#include <fcntl.h>

#include "fabric/os/random_id.h"
#include "fabric/os/system_failure.h"
#include "fabric/os/unix_socket.h"
#include "fabric/os/untrusted.h"
#include "socket/descriptor_share.h"
#include "socket/limits.h"

namespace sdp::sockets {
namespace {

// A meeting's own, and those that it needs for a moment to make a link.
constexpr uint64_t kMeetingDescriptors = 6;
constexpr uint64_t kAssuredDescriptors = 8;
constexpr Time kStallPenalty = std::chrono::seconds(60);
constexpr uint32_t kUnansweredAllowed = 2;
constexpr size_t kMostDestinations = 4096;

}  // namespace

Process::Process() : engine_(limits().budget) {
  if (Descriptor otherEnd; engine_.isOpen()) openUnixPair(probe_, otherEnd);
}

Process* Process::open(Failure& failure) {
  if (Process* process = get()) return process;
  const OwnCalls own;
  failure = seedRandomValues();
  if (failure) return nullptr;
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
  crowdedFrom_ = INT_MAX;
  forgetClosingInChild();
  engine::ProcessEngine::onFork();
  Budget& budget = limits().budget;
  budget.bytes = budget.largeSockets = budget.claimants = budget.slotWaiters = 0;
}

Failure Process::checkRoom(int socket, uint64_t held) {
  const DescriptorShare share = DescriptorShare::now();
  crowdedFrom_ = static_cast<int>(std::min<uint64_t>(share.limit - 2 * share.size, INT_MAX));
  const bool hasRoom = share.hasRoomFor(kMeetingDescriptors) && !share.isCrowdedAt(socket) &&
                       !isClosingTooMany() &&
                       isWithinShare(held, share.used, share.size, kAssuredDescriptors);
  return hasRoom ? reclaimer_.admit() : share.shortage();
}

Failure Process::checkRoomForLink(const shm::PeerProcess& peer) {
  const DescriptorShare share = DescriptorShare::now();
  const uint64_t held = engine_.links().descriptorsOf(peer);
  return share.hasRoomFor(0) && isWithinShare(held, share.used, share.size, kAssuredDescriptors)
             ? Failure{}
             : share.shortage();
}

void Process::giveWayIfCrowded() {
  Process* process = get();
  if (process == nullptr || OwnCalls::areUnderWay()) return;
  const int error = errno;
  {
    const Lock lock(process->engine_);
    const DescriptorShare share = DescriptorShare::now();
    const Descriptor lowest = Descriptor::brief(fcntl(process->probe_.get(), F_DUPFD_CLOEXEC, 0));
    if (!lowest || share.isCrowdedAt(lowest.get())) process->reclaimer_.giveWay(share.shortage());
  }
  errno = error;
}

void Process::onStalledBy(uint32_t uid) { stalledUntil_[uid] = engine::steadyNow() + kStallPenalty; }

bool Process::wasStalledBy(uint32_t uid) {
  std::erase_if(stalledUntil_, [](const auto& entry) { return entry.second <= engine::steadyNow(); });
  return stalledUntil_.contains(uid);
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
