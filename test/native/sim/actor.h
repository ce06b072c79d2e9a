#pragma once

#include "sim/process.h"

namespace sdp::testing {

// The program at one end of a simulated connection. Like JavaScript, it acts only when the engine sends it an
// event or it has something new to do, so a lost wake-up shows as a run that never finishes.
class Actor {
 public:
  enum class Exit : uint8_t { kNone, kFinished, kClosed, kAborted, kDied, kNeverConnected };

  Actor(World& world, Process& process);

  // From its process.
  void onOpen(bool isClient);
  void onEvent(const engine::Event& event);
  void onExit();
  void onDeath();

  // The program's own doings.
  void produce();
  void stall();
  void close();
  void abort();
  void stopMisbehaving();

  const Connection* connection() const { return stream != nullptr ? stream->connection() : nullptr; }
  // Counts what the stream was doing, if it has just lost its path.
  void notePause();
  // For when the wire has fallen silent with no help from any program.
  void checkNothingWaitsForAProgram() const;
  // Throws its history at the promises. `undisturbed` is false if a fault may have excused a loss.
  void judge(bool undisturbed) const;

  Process& process;
  engine::Stream* stream = nullptr;
  Actor* peer = nullptr;  // null if no program ever had the other end
  uint16_t clientPort = 0;
  Exit exit = Exit::kNone;
  bool outlivesPaths = false;  // both ends have agreed to resume, and are patient
  bool excused = false;        // a path was cut before they had

 private:
  void readSome();
  void writeSome();
  void writeOnce();
  void work();
  void checkMemory() const;
  void noteClose();
  void leave(Exit how);

  World& world_;
  uint64_t total_;  // that it means to write
  uint32_t largestWrite_;
  uint32_t largestRead_;
  bool endsAfterPeer_;
  bool stages_;
  bool keepsAlive_;

  uint64_t produced_ = 0;  // ready to be written
  uint64_t written_ = 0;   // accepted
  uint64_t offered_ = 0;   // the end of the write under way
  uint64_t read_ = 0;
  uint32_t silencesBeforeLeaving_ = 0;
  uint32_t moves_ = 0;
  bool onTcp_ = false;
  bool paused_ = false;
  bool resizing_ = false;
  bool stalled_ = false;
  bool waiting_ = false;  // for kWriteReady
  bool ended_ = false;
  bool sawEnd_ = false;
  bool readFailed_ = false;
  bool writeFailed_ = false;
  bool cutShort_ = false;  // it left in a way that must not pass for an orderly end
};

}  // namespace sdp::testing
