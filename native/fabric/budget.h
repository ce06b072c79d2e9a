#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

namespace sdp {

// The process's limits, shared by all its threads. Nothing is allocated that would take `bytes` past the
// limit.
struct Budget {
  std::atomic<uint64_t> memoryLimit{uint64_t{1} << 30};
  std::atomic<uint64_t> maxLargeSockets{65'536};
  std::atomic<uint64_t> bytes{0};
  std::atomic<uint64_t> largeSockets{0};
  std::atomic<uint64_t> claimants{0};    // connections that want more than their first buffers
  std::atomic<uint64_t> slotWaiters{0};  // those of them that maxLargeSockets has refused

  // What is only for speed stops at three quarters, and unread bytes within a basic window at seven eighths.
  // The rest is kept for new connections.
  uint64_t growthLimit() const { return memoryLimit.load(std::memory_order_relaxed) / 4 * 3; }
  uint64_t inputLimit() const { return memoryLimit.load(std::memory_order_relaxed) / 8 * 7; }
  bool tight() const { return bytes.load(std::memory_order_relaxed) >= growthLimit(); }

  uint64_t perClaimant(uint64_t total) const {
    const uint64_t count = claimants.load(std::memory_order_relaxed);
    // Each message asks, and a division is slow.
    return count <= 1 ? total : total / count;
  }
  // Unread bytes can't be taken back when more connections come, so only half is ever shared out.
  uint64_t fairShare() const { return perClaimant(growthLimit() / 2); }
  bool slotsContended() const { return largeSockets + std::min<uint64_t>(slotWaiters, 1) > maxLargeSockets; }
};

// Beyond what it is assured, one peer may hold only as much of anything as that leaves free for the others.
inline bool isWithinShare(uint64_t held, uint64_t used, uint64_t limit, uint64_t assured) {
  return held <= assured || held + used <= limit;
}

// Adds `amount` unless that would pass `limit`.
inline bool tryAdd(std::atomic<uint64_t>& total, uint64_t amount, uint64_t limit) {
  uint64_t seen = total.load(std::memory_order_relaxed);
  do {
    if (seen + amount > limit) return false;
  } while (!total.compare_exchange_weak(seen, seen + amount, std::memory_order_relaxed));
  return true;
}

// One owner's bytes in the budget. All of them go back with the account.
class Account {
 public:
  explicit Account(Budget& budget) : budget_(budget) {}
  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;
  ~Account() { refund(bytes_); }

  Budget& budget() const { return budget_; }
  uint64_t bytes() const { return bytes_; }

  [[nodiscard]] bool tryCharge(uint64_t bytes, uint64_t limit) {
    if (!tryAdd(budget_.bytes, bytes, limit)) return false;
    bytes_ += bytes;
    return true;
  }

  // Whatever the limit, for memory that a stream can't live without.
  void charge(uint64_t bytes) {
    budget_.bytes.fetch_add(bytes, std::memory_order_relaxed);
    bytes_ += bytes;
  }

  void takeOver(Account& other) { bytes_ += std::exchange(other.bytes_, 0); }

  void refund(uint64_t bytes) {
    if (bytes == 0) return;
    budget_.bytes.fetch_sub(bytes, std::memory_order_relaxed);
    bytes_ -= bytes;
  }

 private:
  Budget& budget_;
  uint64_t bytes_ = 0;
};

// One connection's place in one of the budget's counts of connections.
class Membership {
 public:
  explicit Membership(std::atomic<uint64_t>& count) : count_(count) {}
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership() { leave(); }

  explicit operator bool() const { return member_; }
  bool join(uint64_t limit = UINT64_MAX) { return member_ = member_ || tryAdd(count_, 1, limit); }
  void leave() {
    if (std::exchange(member_, false)) count_.fetch_sub(1, std::memory_order_relaxed);
  }

 private:
  std::atomic<uint64_t>& count_;
  bool member_ = false;
};

}  // namespace sdp
