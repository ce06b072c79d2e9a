#include "library/stat.h"

#include <sys/stat.h>
#include <sys/un.h>

#include "fabric/os/random_id.h"
#include "fabric/os/unix_socket.h"
#include "fabric/os/untrusted.h"
#include "library/settings.h"
#include "library/snapshot.h"
#include "socket/descriptor_share.h"
#include "socket/process.h"

namespace sdp::library {
namespace {

constexpr uint32_t kStatBacklog = 8;
constexpr Time kLongestStall = std::chrono::seconds(5);
constexpr Time kLongestWaitForPassword = std::chrono::milliseconds(250);
constexpr Time kStatStep = std::chrono::milliseconds(2);

constinit Traffic ended;
constinit std::atomic<bool> isVisible{false};

// In a user namespace, root looks like any stranger. So an asker sends a password instead: the listener's own
// modification time, which /proc shows only to those who could trace this process. Empty on failure.
std::string setPassword(const Descriptor& listener) {
  constexpr int64_t kSecond = 1'000'000'000;
  const auto nanoseconds = static_cast<int64_t>(unguessable<uint64_t>() >> 2);
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {nanoseconds / kSecond, nanoseconds % kSecond}}};
  return futimens(listener.get(), times.data()) == 0 ? std::to_string(nanoseconds) : "";
}

// It serves one asker at a time, and a little at each turn, since it holds the lock that the streams need.
class StatServer final : public Task, private Poller::Watcher {
 public:
  StatServer(Stack& stack, Poller& poller, Descriptor listener, std::string password)
      : Task(stack), poller_(poller), listener_(std::move(listener)), password_(std::move(password)) {
    wake();
  }

 private:
  void onReadable() override { wake(); }

  void run(Time now) override {
    if (now < nextStep_) return wakeAt(nextStep_);
    if (!asker_ && !admit(now)) return;
    if (asker_ && !(snapshot_ ? sendSome(now) : checkPassword(now))) asker_ = {};
    wakeAt(nextStep_ = now + kStatStep);
  }

  // The listener is watched only while nobody waits, so that strangers who connect can't keep the thread
  // busy.
  bool admit(Time now) {
    poller_.forget(listener_.get());
    if (isClosingTooMany()) return true;
    Descriptor asker = acceptOn(listener_);
    if (!asker) return errno != EAGAIN || !poller_.watch(listener_.get(), *this);
    asker_ = std::move(asker);
    snapshot_.reset();
    unsent_.clear();
    progressedAt_ = now;
    return true;
  }

  bool checkPassword(Time now) {
    std::array<char, 32> text{};
    const ssize_t count =
        receiveUntrusted(asker_, std::as_writable_bytes(std::span(text).first(text.size() - 1))).size;
    if (count < 0) return errno == EAGAIN && now < progressedAt_ + kLongestWaitForPassword;
    if (text.data() == password_) snapshot_.emplace(ended);
    return snapshot_.has_value();
  }

  bool sendSome(Time now) {
    if (unsent_.empty()) unsent_ = snapshot_->nextLines();
    if (unsent_.empty()) return false;
    const ssize_t count = send(asker_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    if (count < 0) return errno == EAGAIN && now < progressedAt_ + kLongestStall;
    unsent_.erase(0, count);
    progressedAt_ = now;
    return true;
  }

  Poller& poller_;
  Descriptor listener_;
  std::string password_;
  Descriptor asker_;
  std::optional<Snapshot> snapshot_;
  std::string unsent_;
  Time progressedAt_{};
  Time nextStep_{};
};

}  // namespace

void becomeVisible() {
  if (isVisible.exchange(true)) return;
  const OwnCalls own;
  Failure failure;
  sockets::Process* process = variable("SDP_STAT_DIR") != "off" ? sockets::Process::open(failure) : nullptr;
  if (process == nullptr) return;
  const sockets::Lock lock(process->engine());
  if (!sockets::DescriptorShare::now().hasRoomFor(2)) return;
  Descriptor listener = openUnixSocket();
  std::string name = "sdp-net/2/stat/" + std::to_string(randomId());
  // Some versions of libuv pad an abstract name to this length, and others don't.
  name.resize(sizeof sockaddr_un::sun_path - 1, '0');
  std::string password = listener ? setPassword(listener) : "";
  if (password.empty() || listenOn(listener, name, kStatBacklog) || process->engine().startThread()) return;
  process->engine().stack().create<StatServer>(process->engine().control(), std::move(listener),
                                               std::move(password));
}

void countEnded(const hooks::Slot& slot) { ended.add(slot, false); }

void resetStatInChild() {
  new (&ended) Traffic;
  isVisible = false;
}

}  // namespace sdp::library
