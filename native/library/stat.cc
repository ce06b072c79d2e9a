#include "library/stat.h"

#include "library/settings.h"
#include "library/snapshot.h"
#include "library/traffic_log.h"
#include "socket/operator_server.h"

namespace sdp::library {
namespace {

constexpr Time kLongestStall = std::chrono::seconds(5);
constexpr Time kStatStep = std::chrono::milliseconds(2);

constinit Traffic ended;
constinit std::atomic<bool> isVisible{false};

// It sends a little at each turn, since it holds the lock that the streams need.
class SnapshotSender final : public Task {
 public:
  SnapshotSender(Stack& stack, Descriptor asker) : Task(stack), asker_(std::move(asker)) { wake(); }

 private:
  void run(Time now) override { sendSome(now) ? wakeAt(now + kStatStep) : retire(); }

  bool sendSome(Time now) {
    if (unsent_.empty()) unsent_ = snapshot_.nextLines();
    if (unsent_.empty()) return false;
    const ssize_t count = send(asker_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    if (count < 0) return errno == EAGAIN && now < progressedAt_ + kLongestStall;
    unsent_.erase(0, count);
    progressedAt_ = now;
    return true;
  }

  Descriptor asker_;
  Snapshot snapshot_{ended};
  std::string unsent_;
  Time progressedAt_{};
};

}  // namespace

void becomeVisible() {
  if (isVisible.exchange(true)) return;
  const OwnCalls own;
  Failure failure;
  sockets::Process* process = sockets::Process::open(failure);
  if (process == nullptr) return;
  const sockets::Lock lock(process->engine());
  logTrafficFromNowOn(*process);
  if (variable("SDP_STAT_DIR") == "off") return;
  sockets::serveOperators(*process, "library", [process](std::string_view, Descriptor asker) {
    process->engine().stack().create<SnapshotSender>(std::move(asker));
  });
}

void countEnded(int fd, const hooks::Slot& slot) {
  ended.add(slot, false);
  logConnection(fd, slot);
}

void resetStatInChild() {
  new (&ended) Traffic;
  isVisible = false;
}

}  // namespace sdp::library
