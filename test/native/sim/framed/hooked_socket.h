#pragma once

#include "sim/framed/dialling_stream.h"
#include "sim/framed/fake_tcp.h"
#include "support/memory_fabric.h"

namespace sdp::testing::framing {

// A program's descriptor. It drives its stream as sockets::Stream does, and is polled as hooks::EventLoop
// polls one. After a leave, the same program goes on as the new holder.
class HookedSocket final : public Task, private join::Diversion::Owner, private ListenerEvents {
 public:
  enum Event : uint8_t { kIn = 1, kOut = 2 };

  HookedSocket(Stack& stack, Run& run, int host, FakeTcp& tcp, Fabric& fabric, const Settings& settings);

  // The program's calls.
  int64_t read(MutableBytes out);
  int64_t write(Gather& bytes);
  void lend(Bytes bytes);
  void shutDown() { diverts() ? stream_->shutDown() : tcp_.shutDown(); }
  void close();
  // The program then waits for as long as isLeaving().
  void leave();
  bool isLeaving() const { return leaveEndsAt_ != kNever; }
  // Which of those events epoll_wait would give now.
  uint8_t poll(uint8_t interest);

  // Null while the descriptor is a plain one.
  DiallingStream* stream() const { return stream_.get(); }
  // Whether it has given up a claim, whose token may yet come.
  bool abandonedClaim() const { return abandonedClaim_; }
  // Frees all that it has, as the end of the process does.
  void dispose();

 private:
  bool diverts() const { return stream_ && !(left_ && stream_->allInKernel()); }
  void start(bool claims);
  void runLeave(Time now);
  void finish();

  void run(Time now) override;
  bool hasUnsent() override { return stream_ && stream_->delaysExit(); }
  void onExit() override;
  void onReadinessChanged() override { reviewDue_ = true; }
  void onWorkDue() override { wake(); }
  void onRequest(std::unique_ptr<QueuePair> pair, Bytes bytes) override;

  Run& run_;
  int host_;
  FakeTcp& tcp_;
  Fabric& fabric_;
  Settings settings_;
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<DiallingStream> stream_;
  uint64_t streams_ = 0;
  Time leaveEndsAt_ = kNever;
  uint8_t masked_ = 0;
  bool reviewDue_ = false;
  bool watching_ = false;
  bool left_ = false;
  bool relayed_ = false;
  bool abandonedClaim_ = false;
  bool closed_ = false;
};

}  // namespace sdp::testing::framing
