// One fabric's share of an adapter: a protection domain, buffers, and the completions of all its queue pairs.
#pragma once

#include "fabric/verbs/rdma_headers.h"
#if SDP_HAS_RDMA

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "fabric/os/poller.h"
#include "fabric/verbs/buffer_pool.h"
#include "fabric/verbs/completion_queue.h"
#include "fabric/verbs/failures.h"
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
  class User {
   public:
    virtual void onCompletion(const ibv_wc& completion, WorkId id) = 0;
    virtual void onDeviceLost(const Failure& failure) = 0;
    virtual void reclaimSendBuffers() = 0;

   protected:
    ~User() = default;
  };

  // A queue pair's place on the device.
  struct Seat {
    WorkId id{};
    CompletionQueue* queue = nullptr;
  };

  Device(ibv_context* context, Poller& poller, Counters& counters);
  Failure open();

  ibv_context* context() const { return context_; }
  ibv_pd* domain() const { return domain_.get(); }
  const ibv_device_attr& limits() const { return limits_; }
  bool isIwarp() const { return context_->device->transport_type == IBV_TRANSPORT_IWARP; }
  BufferPool& pool() { return *pool_; }
  Counters& counters() { return counters_; }

  Failure join(User& user, Seat& seat);
  void leave(const Seat& seat);
  std::unique_ptr<Chain> borrowChain();
  void returnChain(std::unique_ptr<Chain> chain) { spareChains_.push_back(std::move(chain)); }

  // The buffer of an unsignaled send lingers until a later one completes, or until tidy() if none comes.
  bool mayLinger(size_t moreBytes) const;
  void changeLingering(size_t before, size_t after) { lingeringBytes_ += after - before; }

  bool poll();
  bool arm();
  // Tells every user. The device takes no more, and goes once they have left.
  void lose(const Failure& failure = deviceLost());
  bool lost() const { return lost_; }

  bool untidy() const {
    return unused() || lingeringBytes_ > 0 || pool_->untidy() || spareChains_.size() > 1;
  }
  // Says whether the whole device has lain unused since the last call.
  bool tidy();

  // Learnt from the first queue pair: verbs has no way to ask.
  uint32_t inlineLimit = kMaxInline;

 private:
  struct Slot {
    User* user = nullptr;
    uint16_t generation = 0;
  };

  bool unused() const { return freeSlots_.size() == slots_.size(); }
  Failure reserveCompletions(CompletionQueue*& reserved);
  void takeInterrupt();
  void takeAsyncEvent();

  ibv_context* context_;
  Counters& counters_;
  ContextList contexts_;  // librdmacm closes a removed device's context as soon as nothing refers to it
  ibv_device_attr limits_{};
  ProtectionDomain domain_;
  std::optional<BufferPool> pool_;
  CompletionChannel channel_;
  std::vector<std::unique_ptr<CompletionQueue>> queues_;  // one, until it can't grow
  Watch interrupts_;
  Watch asyncEvents_;
  std::vector<Slot> slots_;
  std::deque<uint32_t> freeSlots_;
  std::vector<std::unique_ptr<Chain>> spareChains_;
  size_t lingeringBytes_ = 0;
  bool recent_ = true;
  bool lost_ = false;
};

}  // namespace sdp::verbs
#endif
