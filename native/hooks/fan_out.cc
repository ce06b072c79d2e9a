#include "hooks/fan_out.h"

#include <sched.h>

#include <deque>

#include "engine/spin_policy.h"
#include "hooks/access.h"

namespace sdp::hooks {
namespace {

constexpr size_t kMostAhead = 2 << 20;
// About the speed of a write on loopback TCP.
constexpr size_t kBytesAMicrosecond = 2 << 10;
constexpr Time kTimeWithoutYields = std::chrono::milliseconds(100);

struct LatestWrites {
  struct Write {
    int fd;
    uint64_t end;  // its stream's count of written bytes, after it
    size_t size;
  };

  std::deque<Write> writes;
  size_t bytes = 0;
};

// Never destroyed, since other threads run on while the process exits.
LatestWrites& latestWrites() {
  static constinit LatestWrites* latest = nullptr;
  return latest != nullptr ? *latest : *(latest = new LatestWrites);
}

}  // namespace

void onLargeWrite(int fd, size_t size) {
  auto& [writes, bytes] = latestWrites();
  for (; bytes >= kMostAhead; writes.pop_front()) bytes -= writes.front().size;
  writes.push_back({fd, table.find(fd)->sent, size});
  bytes += size;
}

// Only one old write is looked at, so a paused reader costs one wait for each write that it gets. A stream
// that has been written to since is one of a few, which their own windows hold back.
bool areReadersBehind() {
  const auto& [writes, bytes] = latestWrites();
  if (bytes < kMostAhead || writes.front().fd == writes.back().fd) return false;
  const Slot* slot = table.find(writes.front().fd, Slot::Kind::kTracked);
  if (slot == nullptr || slot->socket == nullptr || isInherited(*slot) || slot->sent != writes.front().end)
    return false;
  const join::Diversion* joined = slot->socket->stream().joined();
  return joined != nullptr && joined->isPeerBehind();
}

void waitForReaders(size_t sizeOfWrite) {
  static constinit thread_local Time yieldsFrom{};
  Time now = engine::steadyNow();
  const Time deadline = now + Time(std::min(sizeOfWrite, kMostAhead) / kBytesAMicrosecond);
  while (now < deadline) {
    now >= yieldsFrom ? void(sched_yield()) : engine::relax();
    const Time before = std::exchange(now, engine::steadyNow());
    if (now - before >= engine::kShortestTimeSlice) yieldsFrom = now + kTimeWithoutYields;
    const sockets::Lock lock(sockets::Process::get()->engine());
    if (!areReadersBehind()) return;
  }
  // The reader may be waiting for this very core.
  yieldsFrom = {};
}

}  // namespace sdp::hooks
