// differential FIRST_SEED COUNT
//
// Runs random scripts on a connection between two processes, one call at a time, and prints each result. The
// output must be the same with and without the library. Standard error gets the number of reads after
// which TCP had brought fewer bytes than had been read.
#include <sys/prctl.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>
#include <utility>

#include "actor.h"

namespace {

// TCP delivers this much at once, so no result depends on time or on the size of a buffer.
constexpr uint32_t kMostUnread = 24'000;
constexpr int kSteps = 50;
constexpr int kLongestCallMilliseconds = 20'000;

// On loopback the news of a death arrives at once. Under the library a thread takes it in.
void awaitRest(pid_t process) {
  const auto isRunning = [](const std::filesystem::directory_entry& thread) {
    std::string status;
    std::getline(std::ifstream(thread.path() / "stat"), status);
    return status.find(") R ") != std::string::npos;
  };
  const std::string threads = "/proc/" + std::to_string(process) + "/task";
  std::error_code gone;
  for (int waited = 0; std::ranges::any_of(std::filesystem::directory_iterator(threads, gone), isRunning);
       waited++) {
    REQUIRE(waited < kLongestCallMilliseconds);
    pauseFor(1);
  }
}

// What the script knows of an actor.
struct End {
  // An edge may come without a reason, as when the kernel's set is changed. So one counts only if it is owed.
  struct Set {
    bool hasEdges = false;
    bool isOneShot = false;
    bool isOwed = false;
  };

  char name = 0;
  int commands = -1;
  int replies = -1;
  Reply last{};
  std::array<Set, Actor::kSetCount> sets{};
  bool isOpen = true;
  bool isAlive = true;
};

class Script {
 public:
  explicit Script(uint32_t seed) : random_(seed) {}

  uint64_t run() {
    start();
    // None, too few to join, enough to join part of the way through the script, and plenty.
    const uint32_t rounds = std::array{0, 12, 18, 300, 300, 300}[below(6)];
    together(ends_[0], {Call::kPing, rounds}, ends_[1], {Call::kPong, rounds});
    for (int step = 0; step < kSteps; step++) {
      const uint32_t which = below(2);
      if (ends_[which].isOpen) takeStep(ends_[which], ends_[1 - which], step);
    }
    for (const End& end : ends_) {
      close(end.commands);
      close(end.replies);
    }
    for (int status = 0; wait(&status) > 0;) REQUIRE(status == 0 || status == SIGKILL);
    return readsOffTcp_;
  }

 private:
  uint32_t below(size_t limit) { return random_() % limit; }
  Call between(Call first, Call last) {
    return static_cast<Call>(static_cast<int>(first) +
                             below(static_cast<int>(last) - static_cast<int>(first) + 1));
  }

  void start() {
    std::array<int, 2> address{};
    REQUIRE(pipe2(address.data(), O_CLOEXEC) == 0);
    // As PostgreSQL does.
    const bool forksAtAccept = below(4) == 0;
    startActor(ends_[0], [&] {
      const int listener = listenOnLoopback();
      const sockaddr_in bound = addressOf(listener);
      REQUIRE(write(address[1], &bound, sizeof bound) == sizeof bound);
      const int socket = acceptFrom(listener);
      if (forksAtAccept && fork() != 0) close(socket), _exit(0);
      return socket;
    });
    startActor(ends_[1], [&] {
      sockaddr_in bound{};
      REQUIRE(read(address[0], &bound, sizeof bound) == sizeof bound);
      return connectTo(bound);
    });
    for (End& end : ends_) receive(end);
    if (forksAtAccept) REQUIRE(wait(nullptr) > 0);
    for (const int each : address) close(each);
  }

  void startActor(End& end, auto open) {
    std::array<int, 2> commands{};
    std::array<int, 2> replies{};
    REQUIRE(pipe2(commands.data(), O_CLOEXEC) == 0 && pipe2(replies.data(), O_CLOEXEC) == 0);
    end.commands = commands[1];
    end.replies = replies[0];
    inChild([&] {
      dup2(commands[0], Actor::kCommands);
      dup2(replies[1], Actor::kReplies);
      for (const int each : {commands[0], replies[1], ends_[0].commands, ends_[1].commands}) close(each);
      Actor(open()).serve(true);
    });
    close(commands[0]);
    close(replies[1]);
  }

  static void send(const End& end, const Command& command) {
    REQUIRE(write(end.commands, &command, sizeof command) == sizeof command);
  }

  static void receive(End& end) {
    pollfd ready{end.replies, POLLIN, 0};
    if (poll(&ready, 1, kLongestCallMilliseconds) != 1)
      std::printf("%c hangs\n", end.name), std::fflush(stdout);
    REQUIRE(ready.revents != 0);
    end.isAlive = read(end.replies, &end.last, sizeof end.last) == sizeof end.last;
  }

  void finish(End& end, const Command& command) {
    const Call call = command.call;
    const pid_t pid = end.last.pid;
    const uint64_t sentBefore = end.last.sent;
    receive(end);
    REQUIRE(end.isAlive != (call == Call::kExit || call == Call::kKill));
    if (!end.isAlive || call == Call::kChildGoesOn) statusOf(pid);
    if (!end.isAlive) end.last.result = 0;
    if (!end.isAlive) awaitRest(peerOf(end).last.pid);
    if (end.isAlive && end.last.readOffTcp) readsOffTcp_++;
    if (call >= Call::kClose && call <= Call::kKill) end.isOpen = false;
    if (call == Call::kExec) end.sets = {};
    if (call >= Call::kShutDownReading && call <= Call::kKill) isWhole_ = false;
    for (End::Set& set : peerOf(end).sets) set.isOwed = set.isOwed || end.last.sent > sentBefore;
    const int64_t result = call == Call::kEpollWait ? owedEvents(end, command) : end.last.result;
    if (call == Call::kEpollCtl && result == 0)
      end.sets[command.choice % Actor::kSetCount] = {(command.size & EPOLLET) != 0,
                                                     (command.size & EPOLLONESHOT) != 0, true};
    std::printf("%c %s %x/%u%s: %ld%s\n", end.name, kCallNames[static_cast<size_t>(call)] + 1,
                call == Call::kReadAll ? 0 : command.size, command.choice,
                command.onOtherThread ? " on a thread" : "",
                call == Call::kReadAll ? std::min<int64_t>(result, 1) : result,
                end.last.brokenPipes > 0 ? " SIGPIPE" : "");
    std::fflush(stdout);
  }

  int64_t owedEvents(End& end, const Command& command) {
    End::Set& set = end.sets[command.choice % Actor::kSetCount];
    const bool isOwed = std::exchange(set.isOwed, false) && unreadAt(end) > 0;
    return !set.hasEdges ? end.last.result : isOwed ? end.last.result & EPOLLIN : 0;
  }

  End& peerOf(const End& end) { return ends_[&end == ends_.data() ? 1 : 0]; }
  uint64_t unreadAt(const End& end) { return peerOf(end).last.sent - end.last.received; }

  void alone(End& end, const Command& command) {
    send(end, command);
    finish(end, command);
  }

  void together(End& first, const Command& waiting, End& second, const Command& ending) {
    send(first, waiting);
    // Long enough, now and then, for a spin to turn into a sleep.
    pauseFor(static_cast<int>(below(2)));
    alone(second, ending);
    finish(first, waiting);
  }

  uint32_t someSize() { return 1 + below(std::array{4, 100, 3000, 12'000}[below(4)]); }

  uint32_t someEvents() {
    const uint32_t flags = std::array<uint32_t, 4>{0, 0, EPOLLET, EPOLLONESHOT}[below(4)];
    return flags | (below(4) > 0 ? EPOLLIN : 0U) | (below(3) == 0 ? EPOLLOUT : 0U) |
           (below(2) == 0 ? EPOLLRDHUP : 0U);
  }

  // These need a peer that answers.
  void takeStepWithPeer(End& end, End& peer) {
    const uint32_t choice = below(60);
    const uint32_t kind = below(6);
    if (kind == 0) {
      const uint32_t size = 100'000 + below(2'000'000);
      send(end, {Call::kWriteAll, size});
      alone(peer, {Call::kReadAll, static_cast<uint32_t>(size + unreadAt(peer))});
      finish(end, {Call::kWriteAll, size});
    } else if (kind == 1) {
      alone(end, {Call::kFill});
      together(end, {Call::kAwaitRoom, 0, choice}, peer,
               {Call::kReadAll, static_cast<uint32_t>(unreadAt(peer))});
    } else if (unreadAt(end) == 0) {
      const Call call =
          below(8) > 0 ? between(Call::kWrite, Call::kSendFile) : between(Call::kShutDown, Call::kKill);
      together(end, {Call::kBlock, 0, choice}, peer, {call, someSize(), choice});
    }
  }

  void takeStep(End& end, End& peer, int step) {
    const uint32_t roll = below(100);
    if (roll < 8) return isWhole_ && !hasUrgent_ ? takeStepWithPeer(end, peer) : void();
    Call call = between(Call::kWrite, Call::kInterruptedRead);
    if (roll < 11) call = between(Call::kPrintf, Call::kShutDownReading);
    if (roll >= 11 && roll < 25) call = between(Call::kEpollCtl, Call::kEpollWait);
    if (roll >= 94 && step > kSteps / 2) call = between(Call::kShutDown, Call::kError);
    const bool writes = call <= Call::kWriteInHandler || call == Call::kPrintf || call == Call::kSpliceOut ||
                        call == Call::kSpawnWriter;
    const uint32_t size = call == Call::kEpollCtl ? someEvents() : someSize();
    if (writes && unreadAt(peer) + size > kMostUnread) return;
    // A second urgent byte would turn the first into an ordinary one.
    if (call == Call::kSendUrgent && std::exchange(hasUrgent_, true)) return;
    // stdio writes a long text in parts, and whether a reset comes between them is a matter of time.
    const uint32_t most = call == Call::kPrintf || call == Call::kSpliceOut ? 1000 : UINT32_MAX;
    alone(end, {call, std::min(size, most), below(60), call <= Call::kSetBlocking && below(8) == 0});
  }

  std::mt19937 random_;
  std::array<End, 2> ends_{End{'S'}, End{'C'}};
  uint64_t readsOffTcp_ = 0;
  bool isWhole_ = true;  // both directions are open
  bool hasUrgent_ = false;
};

}  // namespace

int main(int count, char** arguments) {
  REQUIRE(count == 3);
  if (std::string(arguments[1]) == "resume") {
    Actor actor(-1);
    const int state = std::stoi(arguments[2]);
    REQUIRE(pread(state, &actor, sizeof actor, 0) == sizeof actor && close(state) == 0);
    actor.serve(true);
  }
  // An actor may go on in its own child.
  REQUIRE(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  uint64_t readsOffTcp = 0;
  const int first = std::stoi(arguments[1]);
  for (int seed = first; seed < first + std::stoi(arguments[2]); seed++) {
    std::printf("seed %d\n", seed);
    std::fflush(stdout);
    readsOffTcp += Script(seed).run();
  }
  std::fprintf(stderr, "{\"readsOffTcp\":%lu}\n", readsOffTcp);
}
