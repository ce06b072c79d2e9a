#pragma once

#include "sim/framed/hooked_socket.h"

namespace sdp::testing::framing {

// One host's process: a random program on an event loop, which checks all that its calls return.
class Program {
 public:
  Program(Run& run, int host, MemoryNetwork& network);
  ~Program();
  void connect(Program& peer);

  // One turn of its loop. False if it is asleep.
  bool turn();
  Time wakesAt() const;
  bool hasActionsLeft() const { return actionsLeft_ > 0 && holdsSocket(); }
  // At one of its next system calls, or perhaps when it next sleeps.
  void killSoon();
  void onSystemCall();

  // It does nothing more of its own accord, but finish its write and read all.
  void windDown();
  // Once all is at rest, with TCP working or else RDMA alone.
  void checkDelivery() const;
  void checkDeliveryWithoutTcp() const;
  void checkIdle(bool hadTrouble) const;
  void writeToIdleStream();
  void writeToClosedPeer();
  void shutDown();
  void close();
  void checkNothingLeft() const;

  FakeTcp tcp;
  Time stoppedUntil{};  // as by SIGSTOP

 private:
  enum class Life : uint8_t { kRunning, kExiting, kGone };

  bool holdsSocket() const { return life_ == Life::kRunning && !closed_; }
  bool mayCall() const { return holdsSocket() && !socket_.isLeaving(); }
  bool isWriting() const { return taken_ < write_.size(); }
  bool lacksMemoryForPath() const { return budget_.bytes + (16 << 10) > budget_.memoryLimit; }
  bool staysJoined() const;
  bool mayHaveReset() const;
  void check(bool holds, const char* what) const;

  bool runEngine();
  bool runProgram();
  void act();
  void beginWrite(size_t size, bool mayLend = false);
  void continueWrite();
  void forgetWrite();
  void read();
  void exit();
  void die();
  void noteWhatIsConfirmed();

  Run& run_;
  Random& random_ = run_.random;
  int host_;
  Program* peer_ = nullptr;
  std::unique_ptr<MemoryFabric> fabric_;
  Budget budget_;
  std::optional<Stack> stack_{std::in_place, budget_};
  HookedSocket& socket_;

  uint32_t actionsLeft_ = random_.pick({0, 3, 10, 10, 40});
  uint32_t largestWrite_ = random_.pick({0, 0, 100, 5000, 5000, 70'000, 70'000, 400'000});
  uint32_t endingPercent_ = random_.pick({0, 0, 5, 10, 30});
  uint32_t leavingPercent_ = random_.pick({0, 0, 0, 5, 20});
  uint32_t engineFirstPercent_ = random_.pick({15, 50, 100});
  Time longestPause_ = random_.pick<Time>({100us, 1ms, 30ms, 30ms, 300ms, 3s, 40s});
  Time actAt_ = run_.now + random_.pick<Time>({0ms, 1ms, 100ms});

  std::vector<std::byte> write_;
  size_t taken_ = 0;        // of that
  uint64_t offered_ = 0;    // by all writes that have begun
  uint64_t written_ = 0;    // as their results have said
  uint64_t confirmed_ = 0;  // by the peer's adapter, before a kill
  uint64_t read_ = 0;
  std::optional<int64_t> readEnd_;  // 0, or an error
  uint32_t callsUntilKill_ = 0;
  uint32_t idleTurns_ = 0;
  Time exitBy_ = kNever;
  Time waitsUntil_ = kNever;  // at least, for the peer to take its last bytes
  Life life_ = Life::kRunning;
  bool reading_ = random_.percent(80);
  bool writeFailed_ = false;
  bool wroteToClosedPeer_ = false;
  bool shutDown_ = false;
  bool closed_ = false;
  bool peerWasWriting_ = false;  // when this end closed
  bool lackedCredits_ = false;
  bool killed_ = false;
  bool diesAsleep_ = false;
};

}  // namespace sdp::testing::framing
