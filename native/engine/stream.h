#pragma once

#include "engine/socket_table.h"
#include "sdp/dialer.h"

namespace sdp::engine {

// One connected socket, from its dial or accept to its close. It turns a connection's state into events, in
// the order in which libuv would report them.
class Stream final : public Socket, private Dialer::Client, private Connection::Owner {
 public:
  Stream(SocketTable& table, uint32_t id) : Socket(table, id) {}

  // Gives a failure that is known at once, and then the stream is closed.
  Failure dial(Stack& stack, Fabric& fabric, Dialer::Plan plan);
  // An accepted stream has no event until it is claimed.
  void adopt(Connection& connection);
  void claim();
  void close(Close how) override;

  // Null unless the program has been told of it and has not closed it. Only then may the rest be called.
  Connection* connection() const { return state_ == State::kOpen ? connection_ : nullptr; }

  void setReading(bool reading);
  size_t read(MutableBytes out);
  // The count taken, or a negative errno. If it is short, kWriteReady follows.
  int64_t write(Bytes bytes, SendHalf::Source source = SendHalf::Source::kStable);
  // kWriteReady follows.
  void end();

 private:
  enum class State : uint8_t {
    kDialing,
    kProbing,    // a dial that no program is waiting for
    kConnected,  // these three have yet to be reported
    kDialFailed,
    kUnclaimed,
    kOpen,
    kClosed,
  };
  enum class Reading : uint8_t { kPaused, kOn, kFinished };
  // The steps of a turn.
  enum class Step : uint8_t { kBegin, kRead, kDone };

  void onConnected(Connection& connection) override;
  void onDialFailed(const Failure& failure) override;
  void onActivity(Connection&) override {
    if (state_ == State::kOpen) schedule();
  }
  bool readsSoon() const override { return reading_ == Reading::kOn && !table_.programAway(); }

  std::optional<Event> nextEvent() override;
  std::optional<Event> nextOpenEvent();
  std::optional<Event> readEvent();
  std::optional<Event> writeEvent();
  std::optional<Event> shutdownEvent();
  void onProgramAway() override;
  bool keepsProcessAlive() const override;
  Event event(EventType type, int64_t value = 0) const { return {id(), type, value}; }

  Dialer* dialer_ = nullptr;
  Connection* connection_ = nullptr;
  std::unique_ptr<Failure> dialFailure_;
  uint32_t resizesReported_ = 0;
  uint32_t turnBytesLeft_ = 0;
  State state_ = State::kClosed;
  Reading reading_ = Reading::kPaused;
  Step step_ = Step::kBegin;
  bool readSinceOffer_ = false;
};

}  // namespace sdp::engine
