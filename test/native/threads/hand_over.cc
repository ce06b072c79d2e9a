// The hand-over of an engine between a program's thread and the background thread, for ThreadSanitizer. Two
// programs exchange checked bytes, with shared memory in place of RDMA, block at random points, and exit at
// any of them.
//
//   hand-over ROUNDS
#include <sys/eventfd.h>

#include <cstdio>
#include <map>
#include <mutex>

#include "engine/background_thread.h"
#include "support/pattern.h"
#include "support/random.h"
#include "support/require.h"
#include "support/shm_fabric.h"

using namespace sdp;
using namespace sdp::engine;
using namespace sdp::testing;
using namespace std::chrono_literals;

namespace {

constexpr uint64_t kBytes = 400'000;
constexpr int kStreams = 3;

std::atomic<uint64_t> takeovers{0};

// Stands for JavaScript and its event loop.
class Program {
 public:
  Program(Budget& budget, Descriptor meeting, uint64_t seed, int eventsBeforeExit)
      : random_(seed), eventsLeft_(eventsBeforeExit), engine_(budget) {
    engine_.attach(Transport::kRdma, std::make_unique<ShmFabric>(budget, std::move(meeting)));
    engine_.stage().attach(stage_, published_);
    background_.start();
  }

  void listen() {
    call([&] { engine_.listen(Transport::kRdma, {.backlog = 8}, {}, 60s, failure_); });
    require(!failure_, "the server listens");
  }
  void dial() {
    call([&] { engine_.dial(Transport::kRdma, {}, failure_); });
    finished_ += static_cast<bool>(failure_);
  }

  // Returns how many streams were read whole.
  int run(const std::atomic<bool>& peerExited) {
    const Time giveUpAt = steadyNow() + 60s;
    while (finished_ < kStreams && eventsLeft_ > 0) {
      require(steadyNow() < giveUpAt, "no wake-up is lost");
      // Streams that the peer never made will not finish.
      if (peerExited && ends_.empty()) break;
      turn(giveUpAt);
    }
    background_.stop();
    takeovers += background_.takeovers();
    closeAndLinger(engine_, 60s);
    return whole_;
  }
  void wake() { eventfd_write(wakeUps_.get(), 1); }

 private:
  struct End {
    uint64_t written = 0;
    uint64_t read = 0;
    bool writeDone = false;
    bool readDone = false;
  };

  void maybeBlock() {
    if (random_.percent(3)) std::this_thread::sleep_for(Time(random_.below(7000)));
  }

  template <typename Action>
  void call(Action action) {
    maybeBlock();
    const std::lock_guard lock(lock_);
    action();
    background_.onActivity();
    if (engine_.hasUnsent() || engine_.stage().batching()) background_.onBytesWaiting();
  }

  void turn(Time giveUpAt) {
    std::unique_lock lock(lock_);
    engine_.onReadable(Transport::kRdma);
    background_.onProgramPresent(steadyNow());
    if (engine_.round(steadyNow()).worked) background_.onActivity();
    while (const std::optional<Event> event = engine_.sockets().nextEvent()) {
      const bool accepted = event->type == EventType::kAccepted;
      auto& stream = *static_cast<Stream*>(engine_.sockets().find(accepted ? event->value : event->id));
      lock.unlock();
      handle(*event, stream);
      if (--eventsLeft_ == 0 || finished_ == kStreams) return;
      lock.lock();
      background_.onProgramPresent(steadyNow());
    }
    if (engine_.sockets().mayHaveEvents() || !engine_.arm()) return;
    const Time deadline = std::min(engine_.deadline(), giveUpAt);
    const Engine::Descriptors descriptors = engine_.descriptors();
    background_.onProgramAsleep();
    lock.unlock();
    maybeBlock();  // as when a timer or another descriptor wakes a loop
    if (eventfd_t count = 0; sleepUntil(deadline, wakeUps_.get(), descriptors))
      eventfd_read(wakeUps_.get(), &count);
  }

  void handle(const Event& event, Stream& stream) {
    End& end = ends_[stream.id()];
    switch (event.type) {
      case EventType::kAccepted:
      case EventType::kConnected:
        call([&] { stream.setReading(true); });
        write(stream, end);
        break;
      case EventType::kWriteReady:
        end.writeDone = event.value < 0 || end.written > kBytes;
        if (!end.writeDone) write(stream, end);
        break;
      case EventType::kReadable: read(stream, end); break;
      case EventType::kEnd:
        whole_ += end.read == kBytes;
        end.readDone = true;
        break;
      case EventType::kReadFailed:
      case EventType::kDialFailed: end.readDone = end.writeDone = true; break;
      default: break;
    }
    if (!end.readDone || !end.writeDone) return;
    call([&] { engine_.close(stream, Socket::Close::kOrderly); });
    ends_.erase(stream.id());
    finished_++;
  }

  void read(Stream& stream, End& end) {
    size_t size = 0;
    call([&] { size = stream.read(MutableBytes(scratch_).first(random_.between(1, scratch_.size()))); });
    require(matchesPattern(end.read, Bytes(scratch_).first(size)), "what is read was written");
    end.read += size;
  }

  void write(Stream& stream, End& end) {
    if (end.written == 0) writeBatch(stream, end);
    while (end.written < kBytes) {
      const Bytes bytes = pattern(end.written, std::min<uint64_t>(kBytes - end.written, 50'000));
      int64_t taken = 0;
      call([&] { taken = stream.write(bytes); });
      end.writeDone = taken < 0;
      end.written += std::max<int64_t>(taken, 0);
      if (taken < static_cast<int64_t>(bytes.size())) return;
    }
    call([&] { stream.end(); });
    end.written++;
  }

  // These bytes are added with no lock, while the background thread may be sending the earlier ones.
  void writeBatch(Stream& stream, End& end) {
    bool begun = false;
    call([&] { begun = engine_.stage().beginBatch(stream, stage_.size()); });
    if (!begun) return;
    for (; end.written < stage_.size(); maybeBlock()) {
      std::ranges::copy(pattern(end.written, 100), &stage_[end.written]);
      std::atomic_ref(published_).store(end.written += 100, std::memory_order_release);
    }
    call([&] { engine_.stage().endBatch(end.written); });
  }

  Random random_;
  int eventsLeft_;
  int finished_ = 0;
  int whole_ = 0;
  std::map<uint32_t, End> ends_;
  std::array<std::byte, 3000> stage_{};
  std::array<std::byte, 30'000> scratch_{};
  uint32_t published_ = 0;
  Failure failure_;
  Descriptor wakeUps_{eventfd(0, EFD_NONBLOCK)};
  EngineLock lock_;
  Engine engine_;
  BackgroundThread background_{engine_, lock_, [this] { wake(); }};
};

void runRound(uint64_t seed) {
  Random random(seed);
  const bool exitsEarly = seed % 2 == 0;
  Budget budget;
  {
    std::array<std::optional<Program>, 2> programs;
    std::array<Descriptor, 2> meeting = openSocketPair(SOCK_SEQPACKET);
    for (size_t i = 0; i < 2; i++)
      programs[i].emplace(budget, std::move(meeting[i]), random.next(),
                          exitsEarly ? random.between(1, 100) : INT32_MAX);
    programs[0]->listen();
    for (int i = 0; i < kStreams; i++) programs[1]->dial();

    std::atomic<bool> exited{false};
    std::mutex exiting;
    const auto run = [&](size_t index) {
      const int whole = programs[index]->run(exited);
      require(exitsEarly || whole == kStreams, "every stream arrives whole");
      // As at an exit, its links close. That fails the writes that the peer is still waiting on.
      const std::lock_guard lock(exiting);
      programs[index].reset();
      exited = exitsEarly;
      if (programs[1 - index]) programs[1 - index]->wake();
    };
    const std::jthread server(run, 0);
    run(1);
  }
  require(budget.bytes == 0, "all memory comes back");
}

}  // namespace

int main(int count, char** arguments) {
  require(count == 2, "the argument is ROUNDS");
  const uint64_t rounds = std::stoull(arguments[1]);
  for (uint64_t seed = 1; seed <= rounds; seed++) runRound(seed);
  require(takeovers >= rounds, "the background thread took over");
  std::printf("%ju rounds ran clean, with %ju takeovers\n", uintmax_t{rounds}, uintmax_t{takeovers.load()});
}
