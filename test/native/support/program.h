#pragma once

#include <array>
#include <deque>

#include "sdp/acceptor.h"
#include "sdp/dialer.h"
#include "support/pattern.h"

namespace sdp::testing {

// A program at one end of a connection. It writes the pattern, and checks that it reads it.
class Program final : public Connection::Owner, public Dialer::Client {
 public:
  void onConnected(Connection& opened) override {
    connection = &opened;
    opened.setOwner(*this);
  }
  void onDialFailed(const Failure& failure) override { dialFailure = failure; }
  void onActivity(Connection&) override { work(); }

  void write(uint64_t bytes) {
    wanted += bytes;
    work();
  }
  void end() {
    ended = ending_ = true;
    work();
  }
  void resume() {
    paused = false;
    work();
  }
  void close() { std::exchange(connection, nullptr)->close(); }
  void abort() { std::exchange(connection, nullptr)->abort(); }

  Connection* operator->() const { return connection; }
  bool closed() const { return connection->state() == Connection::State::kClosed; }

  Connection* connection = nullptr;
  std::optional<Failure> dialFailure;
  size_t writeSize = 64 << 10;
  bool paused = false;
  uint64_t wanted = 0;
  uint64_t written = 0;
  uint64_t read = 0;
  bool ended = false;
  bool corrupt = false;

 private:
  void work() {
    if (connection == nullptr) return;
    static std::array<std::byte, 64 << 10> scratch;
    while (!paused && connection->unread() > 0) {
      const size_t size = connection->read(scratch);
      corrupt = corrupt || !matchesPattern(read, Bytes(scratch).first(size));
      read += size;
    }
    while (written < wanted && connection->writeError() == 0 &&
           (rest_ == 0 || connection->sendHalf().writable())) {
      if (rest_ == 0) rest_ = std::min<uint64_t>(writeSize, wanted - written);
      const size_t taken = connection->write(pattern(written, rest_));
      written += taken;
      rest_ -= taken;
      if (rest_ > 0) break;
    }
    if (ending_ && written == wanted) {
      ending_ = false;
      connection->end();
    }
  }

  size_t rest_ = 0;  // of a write that was not taken whole
  bool ending_ = false;
};

// Gives each connection that it accepts to a new program.
class Server final : public Acceptor::Client {
 public:
  void onAccepted(Connection& connection) override { programs.emplace_back().onConnected(connection); }

  std::deque<Program> programs;
};

}  // namespace sdp::testing
