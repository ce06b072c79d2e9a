// What the two ends of a joined stream tell each other outside SDP's messages. A message needs a credit and a
// live sender. These facts must reach a peer whatever the credits, and outlast the process that stated them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace sdp {

// One end's position in the stream. Only that end writes it, and its peer trusts none of it.
// "Kernel bytes" are those that travel on the stream's own TCP or Unix connection.
struct Position {
  enum Flag : uint32_t {
    kDiverting = 1 << 0,     // its writes go through SDP now, and not through the kernel
    kEnded = 1 << 1,         // it has shut down its writes, and may still be holding back the kernel's FIN
    kClosed = 1 << 2,        // its program has closed the socket
    kStopped = 1 << 3,       // it will never write through SDP again, since one of the ends is leaving
    kLeaving = 1 << 4,       // its descriptor is going to another holder
    kResent = 1 << 5,        // `resent` is set
    kMayRejoin = 1 << 6,     // once this end has gone, its socket has a single holder
    kClosedUnread = 1 << 7,  // it closed with bytes unread, and so has reset the kernel's connection
    kMixed = 1 << 8,         // somebody wrote past its hooks during its latest run, so the order is unknown
    kHoldsPeeked = 1 << 9,   // some of the bytes that it counts as read have only been peeked at
    kDraining = 1 << 10,     // it writes no more through SDP, and asks the same of the peer
    kDrained = 1 << 11,      // it has let go of the queue pair after that, and goes on over the kernel
  };

  // The peer looks at these for each read, so they lie apart from those that change with each read.
  alignas(64) std::atomic<uint32_t> flags{0};
  std::atomic<uint32_t> nudgeRequests{0};  // a change asks for a nudge after the next read
  std::atomic<uint64_t> runStart{0};       // the kernel bytes that come before the latest run of SDP bytes
  std::atomic<uint64_t> kernelSent{0};     // as of kEnded or kStopped
  std::atomic<uint64_t> resent{0};         // how many of the bytes handed back will come through the kernel

  alignas(64) std::atomic<uint64_t> sdpRead{0};
  std::atomic<uint64_t> kernelRead{0};

  bool has(uint32_t any) const { return (flags.load(std::memory_order_acquire) & any) != 0; }
  void set(uint32_t flag, bool on = true) {
    const uint32_t before = flags.load(std::memory_order_relaxed);
    flags.store(on ? before | flag : before & ~flag, std::memory_order_release);
  }

  void assign(const Position& other) {
    flags = other.flags.load();
    nudgeRequests = other.nudgeRequests.load();
    runStart = other.runStart.load();
    kernelSent = other.kernelSent.load();
    resent = other.resent.load();
    sdpRead = other.sdpRead.load();
    kernelRead = other.kernelRead.load();
  }
};

// Like a queue pair's events, these only record what happened.
class SideChannelEvents {
 public:
  virtual void onNudge() = 0;
  // The next part of the peer's handBack().
  virtual void onHandedBack(std::span<const std::byte> bytes, bool isLast) = 0;
  // Copies a part of this end's, and gives its size. A short one is the last.
  virtual size_t copyHandBack(size_t offset, std::span<std::byte> out) = 0;
  // The queue pair has closed, after its last message. This is the last moment to use the channel.
  virtual void onDetached() = 0;

 protected:
  ~SideChannelEvents() = default;
};

// It belongs to a queue pair, and lives as long.
class SideChannel {
 public:
  virtual void setEvents(SideChannelEvents* events) = 0;
  virtual Position& own() = 0;
  // All zeros until the queue pair is established.
  virtual const Position& peer() const = 0;

  // Asks for memory, if there is too little for so many bytes. True if the peer's answer is worth a short
  // wait, which may end once awaitsMemory() says no.
  virtual bool requestMemory(size_t /*size*/) { return false; }
  virtual bool awaitsMemory() const { return false; }
  // Raises every message that the peer has flushed by now.
  virtual void refresh() = 0;
  // Both raise onNudge() at the peer: the first when its program next waits, the second even while that is
  // busy. After an alert, the peer's close likewise reaches this end while its own program is busy.
  virtual void nudge() = 0;
  virtual void alert() = 0;
  // Begins to return unread bytes to their sender. It takes no memory or descriptor, of which there may be
  // none.
  virtual void handBack() = 0;

 protected:
  ~SideChannel() = default;
};

}  // namespace sdp
