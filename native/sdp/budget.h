#pragma once

#include <atomic>
#include <cstdint>

namespace sdp {

// The process's limits, shared by all its threads.
struct Budget {
  std::atomic<uint64_t> memoryLimit{uint64_t{1} << 30};
  std::atomic<uint64_t> maxLargeSockets{1000};
  std::atomic<uint64_t> bytes{0};
  std::atomic<uint64_t> largeSockets{0};

  // The last quarter is kept for new connections.
  uint64_t growthLimit() const { return memoryLimit.load(std::memory_order_relaxed) / 4 * 3; }
  bool tight() const { return bytes.load(std::memory_order_relaxed) >= growthLimit(); }
};

// One owner's share of the budget. All of it goes back with the account.
class Account {
 public:
  explicit Account(Budget& budget) : budget_(budget) {}
  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;
  ~Account() {
    refund(bytes_);
    releaseSlot();
  }

  const Budget& budget() const { return budget_; }
  uint64_t bytes() const { return bytes_; }

  void charge(uint64_t bytes) {
    budget_.bytes.fetch_add(bytes, std::memory_order_relaxed);
    bytes_ += bytes;
  }

  [[nodiscard]] bool tryCharge(uint64_t bytes, uint64_t limit) {
    if (!tryAdd(budget_.bytes, bytes, limit)) return false;
    bytes_ += bytes;
    return true;
  }

  void refund(uint64_t bytes) {
    budget_.bytes.fetch_sub(bytes, std::memory_order_relaxed);
    bytes_ -= bytes;
  }

  // An account holds one large-socket slot at most.
  [[nodiscard]] bool takeSlot() {
    hasSlot_ = hasSlot_ || tryAdd(budget_.largeSockets, 1, budget_.maxLargeSockets);
    return hasSlot_;
  }

  void releaseSlot() {
    if (hasSlot_) budget_.largeSockets.fetch_sub(1, std::memory_order_relaxed);
    hasSlot_ = false;
  }

 private:
  static bool tryAdd(std::atomic<uint64_t>& total, uint64_t amount, uint64_t limit) {
    uint64_t seen = total.load(std::memory_order_relaxed);
    do {
      if (seen + amount > limit) return false;
    } while (!total.compare_exchange_weak(seen, seen + amount, std::memory_order_relaxed));
    return true;
  }

  Budget& budget_;
  uint64_t bytes_ = 0;
  bool hasSlot_ = false;
};

}  // namespace sdp
