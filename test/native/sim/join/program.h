#pragma once

#include "sim/join/holder.h"

namespace sdp::testing::joining {

// A program with an event loop, at one end of the connection. It checks that it sees only what TCP could
// show.
class Program {
 public:
  Program(Run& run, int index);
  void connect(Program& peer);

  // Runs until it is preempted, or has taken one step. With `mayAct`, that may be something new.
  void resume(bool mayAct);
  // Whether its last step found nothing to do.
  bool idle() const { return idle_; }
  // From now on it reads all that comes, and at the end of its writes it shuts them down.
  void windDown();
  void orderClose() { closeOrdered_ = true; }
  void kill();
  // When nothing more can happen without a new action.
  void checkAtRest();
  // Ends its fiber.
  void exit();

  Process process;
  FakeSocket kernel{process};

 private:
  void live();
  bool step();
  void act();
  bool serveProgram();
  void runStack();
  void read();
  void write();
  void close();
  void onGone();
  void onResult(int64_t result);
  bool allHasArrived() const;
  uint64_t patternOffset(uint64_t offset) const { return offset + (process.index == 0 ? 0 : 500'000); }

  Random& random_ = process.run.random;
  Holder& holder_ = process.stack.create<Holder>(process, kernel);
  Program* peer_ = nullptr;
  uint32_t largestWrite_ = random_.pick({10, 3000, 20'000, 100'000});
  uint32_t largestRead_ = random_.pick({2000, 65'536, 65'536});
  uint32_t leavePercent_ = random_.pick({0, 30, 100});

  uint64_t toWrite_ = 0;
  uint64_t written_ = 0;
  uint64_t offered_ = 0;  // what has been written, and the write under way
  uint64_t writtenBeforePeerWent_ = 0;
  uint64_t read_ = 0;
  uint64_t mustRead_ = 0;  // what had arrived when the peer went
  Holder::Joined::Readiness readiness_;
  uint64_t movesSeen_ = 0;
  uint32_t futileSteps_ = 0;

  bool mayAct_ = false;
  bool idle_ = false;
  bool busy_ = false;  // in JavaScript, so that only its background thread runs
  bool paused_ = false;
  bool inCall_ = false;  // a read or a shutdown, whose effect on the peer is not yet known
  bool writeWaits_ = false;
  bool reviewDue_ = false;
  bool wantsShutDown_ = false;
  bool shutDown_ = false;
  bool writeFailed_ = false;
  bool readOver_ = false;
  bool sawReset_ = false;
  bool expectsReset_ = false;
  bool expectsEnd_ = false;
  bool writesMustFail_ = false;
  bool owing_ = false;
  bool closedOwing_ = false;
  bool diedOwing_ = false;
  bool closeOrdered_ = false;
  bool gone_ = false;
};

}  // namespace sdp::testing::joining
