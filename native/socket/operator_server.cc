#include "socket/operator_server.h"

#include <sys/stat.h>

#include "fabric/os/random_id.h"
#include "fabric/os/unix_socket.h"
#include "fabric/os/untrusted.h"
#include "socket/descriptor_share.h"

namespace sdp::sockets {
namespace {

constexpr uint32_t kOperatorBacklog = 8;
constexpr Time kLongestWaitForPassword = std::chrono::milliseconds(250);
constexpr Time kAdmissionStep = std::chrono::milliseconds(2);

// In a user namespace, root looks like any stranger. So an asker sends a password instead: the listener's own
// modification time, which /proc shows only to those who could trace this process. Empty on failure.
std::string setPassword(const Descriptor& listener) {
  constexpr int64_t kSecond = 1'000'000'000;
  const auto nanoseconds = static_cast<int64_t>(unguessable<uint64_t>() >> 2);
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {nanoseconds / kSecond, nanoseconds % kSecond}}};
  return futimens(listener.get(), times.data()) == 0 ? std::to_string(nanoseconds) + " " : "";
}

// It lasts for as long as the asker's connection, so a command that is killed leaves nothing to undo.
class Capture final : public Task, private Poller::Watcher {
 public:
  Capture(Stack& stack, Process& process, Descriptor asker)
      : Task(stack), process_(process), asker_(std::move(asker)) {
    process_.reclaimer().beginCapture();
    constexpr std::string_view kBegun = "capturing\n";
    if (!process_.engine().control().watch(asker_.get(), *this) ||
        send(asker_.get(), kBegun.data(), kBegun.size(), MSG_NOSIGNAL) < 0)
      wake();
  }

 private:
  void onReadable() override { wake(); }

  void run(Time) override {
    process_.engine().control().forget(asker_.get());
    process_.reclaimer().endCapture();
    retire();
  }

  Process& process_;
  Descriptor asker_;
};

// Anyone can connect, so it admits one asker at a time, and at a bounded rate.
class OperatorServer final : public Task, private Poller::Watcher {
 public:
  OperatorServer(Stack& stack, Process& process, Descriptor listener, std::string password,
                 OperatorHandler handler)
      : Task(stack),
        process_(process),
        listener_(std::move(listener)),
        password_(std::move(password)),
        handler_(std::move(handler)) {
    wake();
  }

 private:
  void onReadable() override { wake(); }

  void run(Time now) override {
    if (now < nextStep_) return wakeAt(nextStep_);
    if (!asker_ && !admit(now)) return;
    if (asker_) readRequest(now);
    wakeAt(nextStep_ = now + kAdmissionStep);
  }

  // The listener is watched only while nobody waits, so that strangers who connect can't keep the thread
  // busy.
  bool admit(Time now) {
    Poller& poller = process_.engine().control();
    poller.forget(listener_.get());
    if (isClosingTooMany()) return true;
    asker_ = acceptOn(listener_);
    if (asker_) keepUrgentBytesInline(asker_.get());
    admittedAt_ = now;
    return asker_ || errno != EAGAIN || !poller.watch(listener_.get(), *this);
  }

  void readRequest(Time now) {
    std::array<char, 64> text{};
    const Received received = receiveUntrusted(asker_, std::as_writable_bytes(std::span(text)));
    if (received.wouldBlock() && now < admittedAt_ + kLongestWaitForPassword) return;
    Descriptor asker = std::move(asker_);
    std::string_view request(text.data(), std::max<ssize_t>(received.size, 0));
    if (!request.starts_with(password_)) return;
    request.remove_prefix(password_.size());
    request == "capture" ? void(stack_.create<Capture>(process_, std::move(asker)))
                         : handler_(request, std::move(asker));
  }

  Process& process_;
  Descriptor listener_;
  std::string password_;
  OperatorHandler handler_;
  Descriptor asker_;
  Time admittedAt_{};
  Time nextStep_{};
};

}  // namespace

void serveOperators(Process& process, std::string_view kind, OperatorHandler handler) {
  if (!DescriptorShare::now().hasRoomFor(2)) return;
  Descriptor listener = openUnixSocket();
  const std::string name = "sdp-net/2/operator/" + std::string(kind) + "/" + std::to_string(randomId());
  std::string password = listener ? setPassword(listener) : "";
  if (password.empty() || listenOn(listener, name, kOperatorBacklog) || process.engine().startThread())
    return;
  process.engine().stack().create<OperatorServer>(process, std::move(listener), std::move(password),
                                                  std::move(handler));
}

}  // namespace sdp::sockets
