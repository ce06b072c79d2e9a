#include "sdp/acceptor.h"

#include <utility>

namespace sdp {

// Unanswered, a request loses nothing if this process dies: its client tries another listener. So does the
// client of one that has waited too long, and of each that comes after that.
class Acceptor::HeldRequests final : public Task {
 public:
  using Requests = std::vector<std::pair<std::unique_ptr<QueuePair>, Hello>>;

  explicit HeldRequests(Stack& stack) : Task(stack) { wake(); }

  void add(std::unique_ptr<QueuePair> pair, const Hello& hello, size_t most) {
    if (overdue_ || requests_.size() >= most) return pair->reject(Cause::kBusy);
    requests_.emplace_back(std::move(pair), hello);
  }

  Requests finish() {
    retire();
    return std::exchange(requests_, {});
  }

 private:
  static constexpr Time kLongestHold = std::chrono::milliseconds(50);

  void run(Time now) override {
    if (deadline_ == kNever) deadline_ = now + kLongestHold;
    if (now < deadline_) return wakeAt(deadline_);
    overdue_ = true;
    for (auto& [pair, hello] : std::exchange(requests_, {})) pair->reject(Cause::kBusy);
  }

  Requests requests_;
  Time deadline_ = kNever;
  bool overdue_ = false;
};

Acceptor::~Acceptor() {
  stopListening();
  for (Connection* connection : halfMade_) connection->abort();
}

Failure Acceptor::listen(Fabric& fabric, const ListenOptions& options) {
  backlog_ = options.backlog;
  tuning_ = options.tuning;
  Opened<Listener> opened = fabric.listen(options, *this);
  listener_ = std::move(opened.value);
  return opened.failure;
}

void Acceptor::stopListening() {
  listener_.reset();
  if (held_ == nullptr) return;
  for (auto& [pair, hello] : std::exchange(held_, nullptr)->finish()) pair->reject(Cause::kBusy);
}

void Acceptor::onProgramBack() {
  if (held_ == nullptr) return;
  for (auto& [pair, hello] : std::exchange(held_, nullptr)->finish()) answer(std::move(pair), hello);
}

void Acceptor::onRequest(std::unique_ptr<QueuePair> pair, Bytes request) {
  const std::optional<Hello> hello = decodeHello(request);
  if (!hello) return pair->reject(Cause::kNoListener);
  if (hello->askingPort != 0 && prover() != nullptr) {
    Address client = pair->peerAddress();
    client.port = hello->askingPort;
    prover()->expect(client);
    return pair->reject(Cause::kUnproven);
  }
  if (!client_.programAway() || !hasSiblings()) return answer(std::move(pair), *hello);
  if (held_ == nullptr) held_ = &stack_.create<HeldRequests>();
  held_->add(std::move(pair), *hello, backlog_);
  client_.onRequestHeld();
}

void Acceptor::answer(std::unique_ptr<QueuePair> pair, const Hello& hello) {
  if (halfMade_.size() + client_.unclaimed() >= backlog_) {
    stack_.counters().backlogRefusals++;
    return pair->reject(Cause::kBusy);
  }
  auto& connection = stack_.create<Connection>(settings_, static_cast<Connection::Owner&>(*this));
  halfMade_.insert(&connection);
  const bool proves = (hello.features & kPortProof) != 0 && prover() != nullptr;
  signWith_ = proves ? std::optional(prover()->keyOf(hello.keyId)) : std::nullopt;
  connection.accept(std::move(pair), hello, acceptTimeout_, tuning_);
}

void Acceptor::amendHello(const Connection& connection, Hello& own) {
  if (!signWith_) return;
  own.features |= kPortProof;
  own.signature = signWith_->sign(connection.peerAddress(), connection.localAddress());
}

void Acceptor::onActivity(Connection& connection) {
  if (connection.state() == Connection::State::kAccepting) return;
  halfMade_.erase(&connection);
  if (connection.wasOpen()) return client_.onAccepted(connection);
  connection.abort();
  client_.onHandshakeFailed();
}

}  // namespace sdp
