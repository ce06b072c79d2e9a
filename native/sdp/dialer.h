#pragma once

#include "sdp/connection.h"

namespace sdp {

// Connects, with the timeouts and retries that the kernel's connection manager won't let a program set.
// It answers its client once, unless cancelled first, and must not be touched after either.
class Dialer final : public Task, private Connection::Owner {
 public:
  class Client {
   public:
    // The client calls setOwner() or close() on it.
    virtual void onConnected(Connection& connection) = 0;
    virtual void onDialFailed(const Failure& failure) = 0;

   protected:
    ~Client() = default;
  };

  struct Plan {
    DialOptions options{};
    Settings settings{};
    Time attemptTimeout = cmTimeout(20);
    uint32_t retries = 15;
    Time limit = kNever;  // over all attempts
  };

  Dialer(Stack& stack, Fabric& fabric, Plan plan, Client& client);

  // Straight after its creation: a final failure that needed no waiting. The caller may cancel, and not wait
  // for it.
  Failure earlyFailure() const;
  void cancel();

 private:
  enum class State : uint8_t { kStarting, kTrying, kCommitted, kAnnouncing, kDone };

  void run(Time now) override;
  void onActivity(Connection& connection) override;
  void keepTrying(Time now);
  void dial();
  bool worthRedialing(const Failure& failure) const;
  void hangUp();
  void fail(const Failure& failure);

  Fabric& fabric_;
  Plan plan_;
  Client& client_;
  Connection* connection_ = nullptr;
  Time attemptEndsAt_{};
  Time giveUpAt_ = kNever;
  Timeout redial_;
  Time backoff_{};
  State state_ = State::kStarting;
  int hangUpsInARow_ = 0;
  bool sawBusy_ = false;
  bool extended_ = false;
};

}  // namespace sdp
