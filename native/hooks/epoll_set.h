#pragma once

#include <map>

#include "fabric/os/descriptor.h"
#include "hooks/descriptor_table.h"
#include "hooks/pollable.h"

namespace sdp::hooks {

// One of a program's epoll sets, from when a socket in it is first tracked. It needs the process's lock.
//
// Those sockets stay in the kernel's set, which goes on reporting their overflow, ends and errors, but under
// a tag of ours. This adds the events of the bytes that took SDP. Programs change their events for each
// request, so the kernel hears of a change only when it would otherwise report too little, or has reported
// too much.
class EpollSet final : public Pollable {
 public:
  // What the program wants of one socket.
  struct Member {
    EpollSet* set = nullptr;
    TrackedSocket* socket = nullptr;
    epoll_event event{};
    std::optional<uint32_t> inKernel{};
    uint32_t wasReady = 0;  // these three are for edges, and are as of the last look
    uint64_t arrivals = 0;
    uint64_t stalls = 0;
    uint32_t due = 0;   // the events to report, whatever the kernel has
    uint64_t pass = 0;  // the last collect() that gave it an event
    bool isAdded = false;
    bool isArmed = false;
    bool hasEdge = false;
    bool mustRearm = false;  // in the kernel, which then reports what is ready again
    bool isListed = false;
  };

  // These take the lock themselves.
  static std::vector<int> membersOf(Slot& slot);
  static void close(Slot& slot);
  static void beforeControl(Slot& slot, int fd);
  static void beforeFork();
  static void onLibcCallsEnded(Slot& slot);
  // This needs none.
  static bool hasMembers(const Slot& slot) {
    const EpollSet* set = slot.set;
    return set != nullptr && set->memberCount_ > 0;
  }

  // Takes over a socket that the kernel has in the set `epoll` with that event. A one-shot event is about to
  // be armed.
  static void adopt(int epoll, TrackedSocket& socket, const epoll_event& event);
  // As epoll_ctl(2), with a negative errno.
  static int control(int epoll, int operation, TrackedSocket& socket, const epoll_event* event);
  // Gives a socket back to the kernel.
  void release(Member& member, bool isClosing);
  void takeOutOfKernel(Member& member);

  // The member's readiness may have changed.
  void review(Member& member);
  // Turns the `count` events that the kernel gave into those that the program gets, and returns their number.
  int collect(std::span<epoll_event> events, int count);
  // How many of `most` events the kernel may give, so that neither its own nor ours starve the others.
  int shareOfKernel(int most) const {
    return most - std::min<int>(static_cast<int>(listed_.size()), (most + pass_ % 2) / 2);
  }

  Events events(uint32_t wanted) override;

 private:
  struct Disarmed {
    epoll_event event;
    uint64_t inode;
  };

  explicit EpollSet(int epoll) : epoll_(epoll) {}

  static EpollSet& of(int epoll);
  Member& add(TrackedSocket& socket);
  bool tellKernel(int operation, int fd, uint32_t events) const;
  void setInKernel(Member& member, uint32_t events);
  uint32_t look(Member& member);
  void onReported(Member& member);
  void restoreDisarmed(int fd);
  void restoreAllDisarmed();

  int epoll_;
  std::map<int, Member> members_;
  std::atomic<size_t> memberCount_{0};
  std::vector<Member*> listed_;  // those that may be ready
  Descriptor wakeUp_;            // always readable, for the threads that were in libc's own wait
  // Former members whose one-shot event has fired. The kernel would report their hang-ups, so they stay out
  // of its set until the program next changes them, or shares the set with a child.
  std::map<int, Disarmed> disarmed_;
  std::atomic<bool> hasDisarmed_{false};
  uint64_t pass_ = 0;
};

// For an epoll_ctl(2) on a socket that is not tracked. False if there is no room to record it.
bool recordRegistration(Slot& slot, int epoll, int operation, const epoll_event* event);

}  // namespace sdp::hooks
