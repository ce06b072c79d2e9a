#pragma once

#include "sdp/join/joined_stream.h"
#include "sim/join/fake_pair.h"
#include "sim/join/fake_socket.h"

namespace sdp::testing::joining {

// Owns a socket's JoinedStreams, one after another, as native/socket/stream.cc does.
//
// It stands for each holder of the socket in turn. After a hand-over the program's calls go straight to the
// kernel, as the new holder's would. Where they would go through a relay, they go on to the stream.
class Holder final : public Task, private join::JoinedStream::Owner {
 public:
  using Joined = join::JoinedStream;

  Holder(Stack& stack, Process& process, FakeSocket& kernel)
      : Task(stack), process_(process), kernel_(kernel) {
    Random& random = process.run.random;
    settings_.recvWindow = random.pick({4096, 16'384, 65'536});
    settings_.rcvbufScale = random.pick({1, 4});
    settings_.maxRecvSize = random.pick<uint32_t>({kSmallPayload, 8192, 65'536});
  }

  void connect(Holder& peer) { peer_ = &peer; }

  // The program's calls.
  int64_t read(MutableBytes out) { return diverts() ? joined_->read(out) : kernel_.receive(out); }
  int64_t write(Gather& bytes) { return diverts() ? joined_->write(bytes) : kernel_.send(bytes); }
  int shutDown() { return diverts() ? joined_->shutDown() : kernel_.shutDown(); }
  Joined::Readiness readiness() { return diverts() ? joined_->readiness() : Joined::Readiness{}; }
  bool takeReadinessChanged() { return std::exchange(readinessChanged_, false); }

  void close() {
    closed_ = true;
    declineInvitation();
    if (joined_) joined_->close();
    if (owes()) process_.count("closes with bytes to resend");
    if (!owes()) finish();
  }

  bool mayJoin() const {
    return state_ == State::kPlain && !invitation_ && !closed_ && kernel_.isConnected();
  }
  void dial() { start(peer_->invitation_ = std::make_shared<Wire>(), std::nullopt); }

  bool mayLeave() const { return state_ < State::kGivenAway; }
  void leave() {
    declineInvitation();
    if (!joined_) return;
    process_.count("leaves during the handshake", joined_->state() == Joined::State::kJoining);
    process_.count("leaves of both ends at once", joined_->state() == Joined::State::kLeaving);
    process_.count("leaves after the peer has gone", joined_->peerGone());
    leaving_ = hasBegunToLeave_ = true;
    joined_->leave();
  }
  void drain() {
    if (state_ == State::kJoined && !leaving_) joined_->drain();
  }
  // The program waits meanwhile.
  bool isLeaving() const { return leaving_; }
  void stopWaitingToLeave() {
    process_.count("leaves that outlast the wait");
    finishLeaving();
  }
  // The earlier holder closes its descriptor.
  void release() {
    if (state_ != State::kGivenAway) return;
    joined_->close();
    finish();
  }

  // What the background thread does, and what only a program that waits does. False if nothing is due.
  bool serve() {
    if (invitation_ && invitation_->request) {
      const std::optional<Hello> hello = decodeHello(*invitation_->request);
      kernel_.isConnected() ? start(std::exchange(invitation_, nullptr), hello) : declineInvitation();
    } else if (pair_ != nullptr && pair_->controlHasNews()) {
      pair_->pollControl();
    } else if (joined_ && joined_->watchesKernel() && kernelHasChanged()) {
      wake();
    } else {
      return stack_.deadline() <= process_.run.now;
    }
    return true;
  }
  bool poll() {
    if (pair_ == nullptr || !pair_->ringHasNews()) return false;
    pair_->pollRing();
    return true;
  }

  void publish() {
    if (pair_ != nullptr) pair_->publish();
  }
  void onKilled() {
    if (pair_ != nullptr) pair_->onKilled();
    declineInvitation();
  }
  void dropStream() { joined_.reset(); }

  bool hasDivertedUnread() const { return joined_ && joined_->divertedUnread() > 0; }
  bool owes() const { return joined_ && joined_->mustLinger(); }
  bool isHandingBack() const { return joined_ && joined_->state() == Joined::State::kLeaving; }
  bool hasBegunToLeave() const { return hasBegunToLeave_; }
  bool hasLeft() const { return joined_ && joined_->state() == Joined::State::kLeft; }

 private:
  enum class State : uint8_t { kPlain, kJoining, kJoined, kLeft, kGivenAway, kRelaying };

  // As an edge-triggered watch would find.
  bool kernelHasChanged() {
    const std::tuple now{kernel_.readable(), kernel_.writable(), kernel_.received() + kernel_.unread(),
                         kernel_.sent()};
    return std::exchange(kernelSeen_, now) != now;
  }

  bool diverts() const {
    return joined_ && state_ != State::kGivenAway && (state_ != State::kLeft || !joined_->allInKernel());
  }

  bool canResendAll() const {
    const bool hasMemory = process_.run.shortagePercent == 0 && process_.budget.memoryLimit >= kAmpleMemory;
    return hasMemory && !process_.dead && !closed_ && !hasBegunToLeave_;
  }

  void start(std::shared_ptr<Wire> wire, const std::optional<Hello>& hello) {
    state_ = State::kJoining;
    joined_.emplace(stack_, settings_, kernel_, static_cast<Joined::Owner&>(*this),
                    std::make_unique<FakePair>(process_, std::move(wire), pair_), hello);
  }

  void declineInvitation() {
    if (!invitation_) return;
    std::exchange(invitation_, nullptr)->ends[1 - process_.index].control.push_back({Wire::Kind::kClose});
  }

  void onReadinessChanged() override { readinessChanged_ = true; }
  void onWorkDue() override { wake(); }

  void run(Time now) override {
    if (!joined_) return;
    wakeAt(joined_->run(now));
    if (state_ == State::kJoining && joined_->connection().wasOpen()) {
      state_ = State::kJoined;
      process_.count(std::exchange(hasJoined_, true) ? "rejoins" : "joins");
    }
    if (state_ <= State::kJoined && hasLeft()) state_ = State::kLeft;
    if (closed_) return owes() ? void() : finish();
    if (leaving_) return isHandingBack() ? void() : finishLeaving();
    const bool declined = state_ == State::kJoining && joined_->state() == Joined::State::kDeclined;
    const bool over = state_ == State::kLeft || state_ == State::kGivenAway;
    process_.count("drains", joined_->hasDrained());
    const bool isAlone = over && joined_->allInKernel() && joined_->peerGone();
    if (isAlone && state_ == State::kLeft && joined_->refusesWrites()) kernel_.shutDown();
    if (declined || joined_->hasDrained() || isAlone) finish();
  }

  void finishLeaving() {
    leaving_ = false;
    readinessChanged_ = true;
    process_.count("leaves to a relay", !joined_->allInKernel());
    process_.count("leaves to the kernel's socket", joined_->allInKernel());
    if (!joined_->allInKernel()) {
      const bool hasMemory = process_.budget.memoryLimit >= kAmpleMemory;
      process_.check(isHandingBack() || !hasMemory || !peer_->canResendAll(), "a relay is the last resort");
      state_ = State::kRelaying;
    } else if (state_ != State::kJoining && !joined_->peerGone() && !joined_->hasDrained()) {
      state_ = State::kGivenAway;
    } else {
      finish();
    }
  }

  void finish() {
    process_.trace("drops its stream");
    joined_.reset();
    state_ = State::kPlain;
    readinessChanged_ = true;
    if (!closed_) return;
    process_.mayBePreempted();
    if (!process_.dead) kernel_.close();
  }

  Process& process_;
  FakeSocket& kernel_;
  Holder* peer_ = nullptr;
  Settings settings_;
  std::shared_ptr<Wire> invitation_;
  FakePair* pair_ = nullptr;
  std::optional<Joined> joined_;
  State state_ = State::kPlain;
  bool readinessChanged_ = false;
  bool hasJoined_ = false;
  bool hasBegunToLeave_ = false;
  bool leaving_ = false;
  bool closed_ = false;
  std::tuple<bool, bool, uint64_t, uint64_t> kernelSeen_;
};

}  // namespace sdp::testing::joining
