#include "sdp/resume/standby.h"

#include <utility>

namespace sdp::resume {
namespace {

constexpr Time kReminderInterval = std::chrono::seconds(2);
constexpr uint32_t kReminders = 4;
constexpr Time kLongestBackoff = std::chrono::seconds(64);
// Each expectation keeps a connection from the program, so a client can't have them as fast as it likes.
constexpr Time kExpectationInterval = std::chrono::milliseconds(500);
// A client that never comes will one day give its port to a connection that the program should see.
constexpr Time kExpectationLifetime = std::chrono::seconds(30);

}  // namespace

void Standby::onNewStream() {
  if (role_ == Role::kClient && fabric_ != nullptr && !link_ && !wait_.running()) reserve();
}

void Standby::reserve() {
  link_ = fabric_->reserve(local_, peer_, secret_, *this).value;
  renews_ = false;
  remindersLeft_ = kReminders;
  wait_.start(kReminderInterval);
  owner_.wake();
}

uint16_t Standby::portToName() const {
  if (!waiting()) return 0;
  return (role_ == Role::kClient ? link_->localAddress() : link_->peerAddress()).port;
}

void Standby::onPortNamed(uint16_t port) {
  if (port == 0 || fabric_ == nullptr) return;
  namedPort_ = port;
  owner_.wake();
}

bool Standby::run(Time now) {
  if (link_ && link_->state() > StandbyLink::State::kUp) clearAway(now);
  const bool contactDue = role_ == Role::kClient ? runClient(now) : runServer(now);
  wait_.expired(now);
  return contactDue;
}

void Standby::clearAway(Time now) {
  using enum StandbyLink::State;
  const StandbyLink::State state = std::exchange(link_, nullptr)->state();
  if (state == kEnded) endedAt_ = now;
  if (state == kReset) resetAt_ = now;
  if (role_ == Role::kServer) return;
  // Whatever refused it may be another program by now, which should be left in peace.
  renews_ = state != kRefused;
  wait_.start(std::exchange(backoff_, std::min(2 * backoff_, kLongestBackoff)));
}

bool Standby::runClient(Time now) {
  if (waiting() && std::exchange(namedPort_, 0) == portToName()) {
    wait_.stop();
    link_->connect();
    owner_.wake();
  }
  if (!wait_.expired(now)) return false;
  wait_.stop();
  if (renews_) {
    reserve();
  } else if (waiting() && remindersLeft_-- > 0) {
    wait_.start(kReminderInterval);
  } else {
    link_.reset();
  }
  return waiting();
}

bool Standby::runServer(Time now) {
  if (waiting() && wait_.expired(now)) link_.reset();
  if (!waiting()) wait_.stop();
  if (namedPort_ == 0) return false;
  Address client = peer_;
  client.port = std::exchange(namedPort_, 0);
  if (link_ && link_->peerAddress() == client) return waiting();
  if (now < nextExpectationAt_) return false;
  nextExpectationAt_ = now + kExpectationInterval;
  link_.reset();
  link_ = fabric_->expect(local_, client, secret_, *this).value;
  wait_.start(kExpectationLifetime);
  return waiting();
}

}  // namespace sdp::resume
