#pragma once

#include <chrono>
#include <deque>
#include <memory>

#include "fabric/tcp/hand_over.h"

namespace sdp::tcp {

// Holds for a while the reservations of links that were destroyed before they connected. The server's
// listener stays, so that its program never sees a late connection. The client's port stays, so that no
// connection of a program is taken for the link.
class AbandonedReservations final : Job {
 public:
  // Each holds a descriptor. The oldest makes way.
  static constexpr size_t kMaxCount = 128;

  explicit AbandonedReservations(Scheduler& scheduler,
                                 std::chrono::milliseconds holdTime = std::chrono::seconds(60))
      : Job(scheduler), holdTime_(holdTime) {}
  ~AbandonedReservations() { stopWatching(); }

  void keep(std::unique_ptr<HandOverListener> listener);
  void keep(Descriptor port) { add({.port = std::move(port)}); }
  // Frees the name for a new listener.
  void drop(const std::string& name);

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    std::unique_ptr<HandOverListener> listener{};
    Descriptor port{};
    Clock::time_point expires{};
  };

  void add(Entry entry);
  void run() override;

  const std::chrono::milliseconds holdTime_;
  std::deque<Entry> entries_;
  Descriptor timer_;
};

}  // namespace sdp::tcp
