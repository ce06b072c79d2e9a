#pragma once

#include "sdp/dialer.h"
#include "support/random.h"

namespace sdp::testing {

class World;

// The program at one end of a simulated connection. Like the addon, it acts only when the connection wakes it
// or it has something new to do, so a lost wake-up shows as a run that never finishes.
class Actor final : public Connection::Owner, public Dialer::Client {
 public:
  enum class Exit : uint8_t { kNone, kFinished, kClosed, kAborted, kDied, kNeverConnected };

  Actor(World& world, size_t process, const Settings& settings);

  void onConnected(Connection& opened) override;
  void onDialFailed(const Failure& failure) override;
  void onActivity(Connection&) override { work(); }

  // The program's own doings.
  void produce();
  void stall();
  void close();
  void abort();
  void die();
  void stopMisbehaving();

  // Throws its history at the promises. `peer` is null if no program ever had the other end.
  void judge(const Actor* peer, bool undisturbed) const;

  const size_t process;
  Dialer* dialer = nullptr;
  Connection* connection = nullptr;
  Actor* peer = nullptr;
  uint16_t clientPort = 0;
  Exit exit = Exit::kNone;

 private:
  void work();
  void readSome();
  void writeSome();
  void checkMemory() const;
  void leave(Exit how);

  World& world_;
  Settings settings_;
  uint64_t total_;  // that it means to write
  uint32_t largestWrite_;
  uint32_t largestRead_;
  bool endsAfterPeer_;
  bool pushes_;

  uint64_t produced_ = 0;  // ready to be written
  uint64_t written_ = 0;   // taken by the connection
  uint64_t offered_ = 0;   // the end of the write under way
  uint64_t read_ = 0;
  bool stalled_ = false;
  bool holding_ = false;  // it has promised bytes that it has yet to push
  bool ended_ = false;
  bool sawEnd_ = false;
  bool sawError_ = false;
  bool cutShort_ = false;  // it left in a way that must not pass for an orderly end
};

}  // namespace sdp::testing
