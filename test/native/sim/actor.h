#pragma once

#include "sim/process.h"

namespace sdp::testing {

// The program at one end of a simulated connection, which it drives as sockets::DirectStream does. It acts
// only when the connection has told it of a change or it has something new to do, so a lost wake-up shows as
// a run that never finishes.
class Actor final : private Dialer::Client, private Connection::Owner {
 public:
  enum class Exit : uint8_t { kNone, kFinished, kClosed, kAborted, kDied, kNeverConnected };

  Actor(World& world, Process& process);

  // From its process.
  void dial(const Dialer::Plan& plan);
  void onOpen(Connection& opened, bool isClient);
  // Says whether it had been told of a change.
  bool runIfReady();
  void onProgramBusy();
  void onExit();
  void onDeath();

  // The program's own doings.
  void produce();
  void stall();
  void close();
  void abort();
  void stopMisbehaving();

  const Connection* connection() const { return connection_; }
  // Counts what the stream was doing, if it has just lost its path.
  void notePause();
  // For when the wire has fallen silent with no help from any program.
  void checkNothingWaitsForAProgram() const;
  // Throws its history at the promises. `undisturbed` is false if a fault may have excused a loss.
  void judge(bool undisturbed) const;
  // At either end.
  bool usesKeepAlive() const { return keepsAlive_ || (peer != nullptr && peer->keepsAlive_); }

  Process& process;
  Actor* peer = nullptr;  // null if no program ever had the other end
  uint16_t clientPort = 0;
  Exit exit = Exit::kNone;
  bool outlivesPaths = false;  // both ends have agreed to resume, and are patient
  bool excused = false;        // a path was cut before they had

 private:
  void onConnected(Connection& connection) override { onOpen(connection, true); }
  void onDialFailed(const Failure& failure) override;
  void onActivity(Connection&) override { ready_ = true; }
  bool readsSoon() const override { return !stalled_ && !process.busy(); }

  void readSome();
  void writeSome();
  void writeOnce();
  void work();
  void checkMemory() const;
  void noteClose();
  void leave(Exit how);

  World& world_;
  Dialer* dialer_ = nullptr;
  Connection* connection_ = nullptr;
  uint64_t total_;  // that it means to write
  uint32_t largestWrite_;
  uint32_t largestRead_;
  bool endsAfterPeer_;
  bool lends_;
  bool keepsAlive_;

  uint64_t produced_ = 0;  // ready to be written
  uint64_t written_ = 0;   // accepted
  uint64_t offered_ = 0;   // the end of the write under way
  uint64_t read_ = 0;
  uint32_t silencesBeforeLeaving_ = 0;
  uint32_t moves_ = 0;
  bool paused_ = false;
  bool resizing_ = false;
  bool stalled_ = false;
  bool ready_ = false;
  bool ended_ = false;
  bool sawEnd_ = false;
  bool readFailed_ = false;
  bool writeFailed_ = false;
  bool cutShort_ = false;  // it left in a way that must not pass for an orderly end
};

}  // namespace sdp::testing
