// What one fabric has open on an adapter: protection domains, buffers, and the completions of all its queue
// pairs.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "fabric/os/poller.h"
#include "fabric/verbs/completion_queue.h"
#include "fabric/verbs/domain.h"
#include "fabric/verbs/failures.h"
#include "fabric/verbs/inline_slots.h"
#include "fabric/verbs/work.h"

namespace sdp::verbs {

// Watches a descriptor, which it makes non-blocking, for as long as it lives.
class Watch final : Poller::Watcher {
 public:
  Watch(Poller& poller, std::function<void()> handler) : poller_(poller), handler_(std::move(handler)) {}
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { stop(); }

  Failure start(int fd);
  void stop();

 private:
  void onReadable() override { handler_(); }

  Poller& poller_;
  std::function<void()> handler_;
  int fd_ = -1;
};

class Device {
 public:
  class Handler {
   public:
    virtual void onCompletion(const ibv_wc& completion, WorkId id) = 0;
    virtual void onDeviceLost(const Failure& failure) = 0;
    virtual void reclaimSendBuffers() = 0;

   protected:
    ~Handler() = default;
  };

  // What attach() gives a queue pair: the id for its work requests, its completion queue and its domain.
  struct Attachment {
    WorkId id{};
    CompletionQueue* queue = nullptr;
    Domain* domain = nullptr;
  };

  Device(ibv_context* context, Poller& poller, Counters& counters);
  Failure open();

  ibv_context* context() const { return context_; }
  const ibv_device_attr& limits() const { return limits_; }
  bool isIwarp() const { return verbs::isIwarp(context_); }
  // Whether it can bind a memory window to one queue pair.
  bool hasWindows() const { return hasWindows_; }
  Counters& counters() { return counters_; }

  Failure attach(Handler& handler, const PeerHost& host, Attachment& attachment);
  void detach(const Attachment& attachment);
  // Runs `attempt`, which locks memory and gives a Failure. If it fails, unlocks spare buffers for a second
  // try.
  Failure withRoom(const auto& attempt) {
    const Failure failure = attempt();
    return failure.cause == Cause::kLockedMemory && dropSpareSlabs() ? attempt() : failure;
  }
  InlineSlots& inlineSlots() { return inlineSlots_; }
  std::unique_ptr<Chain> borrowChain();
  void returnChain(std::unique_ptr<Chain> chain) { spareChains_.push_back(std::move(chain)); }

  // An unsignaled send's buffer is reclaimed only when a later send completes, or at trim() if none comes.
  // These limit and count the bytes that wait so.
  bool mayStayUnsignaled(size_t moreBytes) const;
  void countUnreclaimed(size_t before, size_t after) { unreclaimedBytes_ += after - before; }

  bool poll();
  bool arm();
  // Fails every queue pair. The device takes no more, and is closed once they have detached.
  void lose(const Failure& failure = deviceLost());
  bool lost() const { return lost_; }
  bool unused() const { return freeSlots_.size() == slots_.size(); }

  bool needsTrim() const;
  // Says whether the whole device has lain unused since the last call.
  bool trim();

  // Learnt from the first queue pair.
  std::optional<uint32_t> inlineLimit;

 private:
  struct Slot {
    Handler* handler = nullptr;
    uint16_t generation = 0;
  };

  const LockLimit& lockLimit() const { return domains_.front()->pool.limit(); }
  Failure addDomain(std::optional<PeerHost> host);
  Domain& domainFor(const PeerHost& host);
  bool dropSpareSlabs();
  Failure addQueue();
  Failure reserveCompletions(CompletionQueue*& reserved);
  void takeInterrupt();
  void takeAsyncEvent();

  ibv_context* context_;
  Counters& counters_;
  ContextList reference_;  // librdmacm closes a removed device's context as soon as nothing refers to it
  ibv_device_attr limits_{};
  bool hasWindows_ = false;
  Cq siwSpacer_;
  std::vector<std::unique_ptr<Domain>> domains_;  // the first is shared, and any others are one host's each
  CompletionChannel channel_;
  std::vector<std::unique_ptr<CompletionQueue>> queues_;
  Watch interrupts_;
  Watch asyncEvents_;
  std::vector<Slot> slots_;
  std::deque<uint32_t> freeSlots_;
  std::vector<std::unique_ptr<Chain>> spareChains_;
  InlineSlots inlineSlots_;
  size_t unreclaimedBytes_ = 0;
  bool recent_ = true;
  bool lost_ = false;
};

}  // namespace sdp::verbs
