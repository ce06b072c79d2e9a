#pragma once

#include "fabric/side_channel.h"
#include "sdp/connection.h"
#include "sdp/join/kernel_socket.h"

namespace sdp::join {

// What the parts of a JoinedStream share: its two paths, and both ends' positions.
class Paths {
 public:
  Paths(KernelSocket& kernel, Connection& connection, SideChannel& side, Counters& counters)
      : kernel(kernel), connection(connection), counters(counters), side_(&side) {}

  // These two go on working, on copies, after the queue pair has closed.
  Position& own() { return side_ != nullptr ? side_->own() : lastOwn_; }
  const Position& peer() const { return side_ != nullptr ? side_->peer() : lastPeer_; }
  // Null once the queue pair has closed, and then every message that the peer sent has been raised.
  SideChannel* side() const { return side_; }

  void refresh() const {
    if (side_ != nullptr) side_->refresh();
  }
  void nudge() const {
    if (side_ != nullptr) side_->nudge();
  }
  void alert() const {
    if (side_ != nullptr) side_->alert();
  }
  void detach() {
    lastOwn_.assign(side_->own());
    lastPeer_.assign(side_->peer());
    side_ = nullptr;
  }

  // The kernel reports an error once, to a read or a write. If that call has bytes to report instead, the
  // error waits here for the next one.
  void keepError(int64_t result) {
    if (result < 0 && result != -EAGAIN && result != -EPIPE) error = static_cast<int>(-result);
  }
  int takeError() { return std::exchange(error, 0); }

  KernelSocket& kernel;
  Connection& connection;
  Counters& counters;
  int error = 0;
  bool hasReportedReset = false;

 private:
  SideChannel* side_;
  Position lastOwn_;
  Position lastPeer_;
};

}  // namespace sdp::join
