#include "fabric/verbs/has_rdma.h"
#if SDP_HAS_RDMA
#include "fabric/verbs/blocking_calls.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "fabric/os/system_failure.h"
#include "fabric/os/thread.h"

namespace sdp::verbs {
namespace {

constexpr size_t kMaxThreads = 128;
constexpr std::chrono::seconds kIdleThreadLife{1};
// A brief wait is counted in naps, so that a pause of the whole process or machine doesn't use it up.
constexpr std::chrono::milliseconds kNap{10};
constexpr int kNapsPerBriefWait = 25;

}  // namespace

struct BlockingCalls::Job {
  Call call;
  Done done;
  bool hasDone = false;
  bool finished = false;
  int error = 0;
};

struct BlockingCalls::Pool : std::enable_shared_from_this<Pool> {
  using Lock = std::unique_lock<std::mutex>;

  // One spare at a time, so that a burst of quick calls takes few threads.
  void addThreadIfNeeded() {
    if (queue.empty() || spareThreads > 0 || threads == kMaxThreads) return;
    if (!startDetachedThread("sdp-net-cm", [self = shared_from_this()] { self->serve(); })) return;
    threads++;
    spareThreads++;
  }

  void serve() {
    Lock lock(mutex);
    while (queued.wait_for(lock, kIdleThreadLife, [this] { return !queue.empty(); })) {
      spareThreads--;
      runNext(lock);
      spareThreads++;
    }
    threads--;
    spareThreads--;
  }

  void runNext(Lock& lock) {
    const std::shared_ptr<Job> job = std::move(queue.front());
    queue.pop_front();
    addThreadIfNeeded();
    lock.unlock();
    const int error = job->call() == 0 ? 0 : errno;
    lock.lock();
    job->error = error;
    job->finished = true;
    unfinished--;
    progressed.notify_all();
    if (!job->hasDone) return;
    finished.push_back(job);
    eventfd_write(doorbell.get(), 1);
  }

  const Descriptor doorbell{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;
  std::condition_variable queued;
  std::condition_variable progressed;
  std::deque<std::shared_ptr<Job>> queue;
  std::vector<std::shared_ptr<Job>> finished;
  size_t unfinished = 0;
  size_t threads = 0;
  size_t spareThreads = 0;  // starting or idle
};

BlockingCalls::BlockingCalls(Poller& poller) : watch_(poller, [this] { takeFinished(); }) {}

Failure BlockingCalls::open() {
  pool_ = std::make_shared<Pool>();
  return pool_->doorbell ? watch_.start(pool_->doorbell.get()) : systemFailure("eventfd");
}

void BlockingCalls::start(Call call, Done done) {
  const bool hasDone = done != nullptr;
  auto job = std::make_shared<Job>(Job{std::move(call), std::move(done), hasDone});
  if (hasDone) awaited_++;
  if (wait_ != nullptr) wait_->jobs_.push_back(job);
  Pool::Lock lock(pool_->mutex);
  pool_->queue.push_back(std::move(job));
  pool_->unfinished++;
  pool_->addThreadIfNeeded();
  if (pool_->threads == 0) pool_->runNext(lock);
  lock.unlock();
  pool_->queued.notify_one();
}

void BlockingCalls::complete(Job& job) {
  if (!job.done) return;
  awaited_--;
  std::exchange(job.done, nullptr)(job.error);
}

void BlockingCalls::takeFinished() {
  eventfd_t count = 0;
  eventfd_read(pool_->doorbell.get(), &count);
  Pool::Lock lock(pool_->mutex);
  const auto jobs = std::exchange(pool_->finished, {});
  lock.unlock();
  for (const auto& job : jobs) complete(*job);
}

void BlockingCalls::finishAll() {
  // A Done may start another call.
  while (pool_) {
    Pool::Lock lock(pool_->mutex);
    pool_->progressed.wait(lock, [this] { return pool_->unfinished == 0; });
    if (pool_->finished.empty()) return;
    lock.unlock();
    takeFinished();
  }
}

BlockingCalls::BriefWait::~BriefWait() {
  calls_.wait_ = outer_;
  Pool::Lock lock(calls_.pool_->mutex);
  const auto over = [this] { return std::ranges::all_of(jobs_, &Job::finished); };
  for (int naps = 0; naps < kNapsPerBriefWait && !over(); naps++)
    calls_.pool_->progressed.wait_for(lock, kNap, over);
  std::erase_if(jobs_, [](const auto& job) { return !job->finished; });
  lock.unlock();
  for (const auto& job : jobs_) calls_.complete(*job);
}

}  // namespace sdp::verbs
#endif
