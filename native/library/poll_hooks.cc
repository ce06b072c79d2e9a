// poll(2) and select(2).
#include <sys/select.h>

#include "hooks/access.h"
#include "hooks/candidates.h"
#include "hooks/libc.h"
#include "hooks/wait.h"

namespace sdp::hooks {
namespace {

// `forEach(visit)` gives the descriptors. Says whether the hooks must wait, and otherwise calls `libc`.
template <typename ForEach, typename Libc>
std::optional<int> waitInLibc(ForEach forEach, Libc libc) {
  forEach(Awaited::prepare);
  Awaited awaited;
  forEach([&](int fd) { awaited.add(fd); });
  return awaited.needsHooks() ? std::nullopt : std::optional(libc());
}

template <typename Deadline, typename Libc>
int pollAll(pollfd* descriptors, nfds_t count, Deadline deadline, const sigset_t* signals, Libc libc) {
  if (descriptors == nullptr || count > INT32_MAX || table.isEmpty() || OwnCalls::areUnderWay())
    return libc();
  const std::span all(descriptors, count);
  const auto forEach = [&](auto visit) {
    for (const pollfd& each : all) visit(each.fd);
  };
  if (const std::optional<int> result = waitInLibc(forEach, libc)) return *result;
  const Time end = deadline();
  // Where one socket is all that is asked about, the kernel could add only a hang-up to its bytes.
  const bool mayBePartial = count == 1 && end != Time::zero() && (all[0].events & ~POLLERR) == POLLIN;
  const int error = errno;
  const int result = waitFor(all, {end, signals, mayBePartial});
  errno = error;
  return static_cast<int>(toLibc(result));
}

// The three sets of one call. They may be larger than FD_SETSIZE, which libc's macros refuse.
class Selection {
 public:
  Selection(int end, fd_set* readable, fd_set* writable, fd_set* exceptional)
      : end_(end), sets_{wordsOf(readable), wordsOf(writable), wordsOf(exceptional)} {}

  void forEach(auto visit) const {
    for (int first = 0; first < end_; first += kWordBits) {
      Word any = 0;
      for (const Word* set : sets_) any |= set != nullptr ? set[first / kWordBits] : 0;
      for (; any != 0 && first + std::countr_zero(any) < end_; any &= any - 1)
        visit(first + std::countr_zero(any));
    }
  }

  int wait(Time deadline, const sigset_t* signals) {
    std::vector<pollfd> descriptors;
    forEach([&](int fd) {
      short events = 0;
      for (size_t i = 0; i < sets_.size(); i++)
        events = static_cast<short>(events | (has(i, fd) ? kAsked[i] : 0));
      descriptors.push_back({fd, events, 0});
    });
    for (;;) {
      const int result = waitFor(descriptors, {deadline, signals});
      if (result < 0) return result;
      if (std::ranges::any_of(descriptors, [](const pollfd& each) { return (each.revents & POLLNVAL) != 0; }))
        return -EBADF;
      if (result == 0 || std::ranges::any_of(descriptors, isSelected)) return report(descriptors);
      // poll(2) would report the same hang-ups again, though select(2) doesn't count them for these sets.
      std::erase_if(descriptors, [](const pollfd& each) { return each.revents != 0; });
    }
  }

 private:
  using Word = unsigned long;
  static constexpr int kWordBits = 8 * sizeof(Word);
  static constexpr std::array<short, 3> kAsked{POLLIN, POLLOUT, POLLPRI};
  static constexpr std::array<short, 3> kCounted{POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};

  static Word* wordsOf(fd_set* set) { return reinterpret_cast<Word*>(set); }
  static bool isIn(size_t set, const pollfd& each) {
    return (each.events & kAsked[set]) != 0 && (each.revents & kCounted[set]) != 0;
  }
  static bool isSelected(const pollfd& each) { return isIn(0, each) || isIn(1, each) || isIn(2, each); }
  bool has(size_t set, int fd) const {
    return sets_[set] != nullptr && (sets_[set][fd / kWordBits] >> (fd % kWordBits) & 1) != 0;
  }

  int report(const std::vector<pollfd>& descriptors) {
    int count = 0;
    for (size_t i = 0; i < sets_.size(); i++) {
      if (sets_[i] == nullptr) continue;
      std::fill_n(sets_[i], (end_ + kWordBits - 1) / kWordBits, 0);
      for (const pollfd& each : descriptors) {
        if (!isIn(i, each)) continue;
        sets_[i][each.fd / kWordBits] |= Word{1} << (each.fd % kWordBits);
        count++;
      }
    }
    return count;
  }

  int end_;
  std::array<Word*, 3> sets_;
};

// The kernel looks no further than its table, so a program may pass a count that is larger than its sets.
int withinTable(int end) { return std::min(end, std::max<int>(FD_SETSIZE, table.end())); }

}  // namespace

[[gnu::hot]] int sdp_poll(pollfd* descriptors, nfds_t count, int timeout) {
  return pollAll(
      descriptors, count, [&] { return deadlineAfter(timeout); }, nullptr,
      [&] { return next.poll(descriptors, count, timeout); });
}

int sdp___poll_chk(pollfd* descriptors, nfds_t count, int timeout, size_t room) {
  return count <= room / sizeof(pollfd) ? sdp_poll(descriptors, count, timeout)
                                        : next.__poll_chk(descriptors, count, timeout, room);
}

[[gnu::hot]] int sdp_ppoll(pollfd* descriptors, nfds_t count, const timespec* timeout,
                           const sigset_t* signals) {
  const auto libc = [&] { return next.ppoll(descriptors, count, timeout, signals); };
  return isValid(timeout) ? pollAll(
                                descriptors, count, [&] { return deadlineAfter(timeout); }, signals, libc)
                          : libc();
}

int sdp___ppoll_chk(pollfd* descriptors, nfds_t count, const timespec* timeout, const sigset_t* signals,
                    size_t room) {
  return count <= room / sizeof(pollfd) ? sdp_ppoll(descriptors, count, timeout, signals)
                                        : next.__ppoll_chk(descriptors, count, timeout, signals, room);
}

int sdp_select(int end, fd_set* readable, fd_set* writable, fd_set* exceptional, timeval* timeout) {
  const auto libc = [&] { return next.select(end, readable, writable, exceptional, timeout); };
  if (table.isEmpty() || (timeout != nullptr && (timeout->tv_sec < 0 || timeout->tv_usec < 0))) return libc();
  const auto forEach = [&](auto visit) {
    Selection(withinTable(end), readable, writable, exceptional).forEach(visit);
  };
  if (const std::optional<int> result = waitInLibc(forEach, libc)) return *result;
  const timespec span = timeout != nullptr ? timespec{timeout->tv_sec + timeout->tv_usec / 1'000'000,
                                                      timeout->tv_usec % 1'000'000 * 1000}
                                           : timespec{};
  const Time deadline = deadlineAfter(timeout != nullptr ? &span : nullptr);
  const int result = Selection(withinTable(end), readable, writable, exceptional).wait(deadline, nullptr);
  // Linux says how much of the time is left.
  if (const TimeLeft left(deadline); left.get() != nullptr)
    *timeout = {left.get()->tv_sec, left.get()->tv_nsec / 1000};
  return static_cast<int>(toLibc(result));
}

int sdp_pselect(int end, fd_set* readable, fd_set* writable, fd_set* exceptional, const timespec* timeout,
                const sigset_t* signals) {
  const auto libc = [&] { return next.pselect(end, readable, writable, exceptional, timeout, signals); };
  if (table.isEmpty() || !isValid(timeout)) return libc();
  const auto forEach = [&](auto visit) {
    Selection(withinTable(end), readable, writable, exceptional).forEach(visit);
  };
  if (const std::optional<int> result = waitInLibc(forEach, libc)) return *result;
  return static_cast<int>(toLibc(
      Selection(withinTable(end), readable, writable, exceptional).wait(deadlineAfter(timeout), signals)));
}

}  // namespace sdp::hooks
