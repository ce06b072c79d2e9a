// One end of the differential test's connection: a process that makes each call that it is told to.
#pragma once

#include <spawn.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "common.h"

// clang-format off
#define CALLS(X) \
  X(kWrite) X(kSend) X(kSendTo) X(kWritev) X(kSendMsg) X(kSendFile) X(kWriteInHandler) \
  X(kRead) X(kRecv) X(kPeek) X(kWaitAll) X(kReadv) X(kRecvMsg) X(kRecvFrom) X(kUnread) \
  X(kPoll) X(kSelect) X(kEpollCtl) X(kEpollWait) X(kSetBlocking) X(kIdleChild) X(kInterruptedRead) \
  X(kPrintf) X(kSpliceOut) X(kSendUrgent) X(kSpliceIn) X(kFread) X(kRecvUrgent) X(kNestedEpoll) \
  X(kDup) X(kPassToSelf) X(kChildGoesOn) X(kChildReads) X(kExec) X(kSpawnWriter) X(kShutDownReading) \
  X(kShutDown) X(kClose) X(kCloseRange) X(kAbort) X(kExit) X(kKill) X(kError) \
  X(kPing) X(kPong) X(kBlock) X(kWriteAll) X(kReadAll) X(kFill) X(kAwaitRoom)
// clang-format on
#define AS_ENUMERATOR(name) name,
#define AS_TEXT(name) #name,
enum class Call : uint8_t { CALLS(AS_ENUMERATOR) };
inline constexpr std::array kCallNames{CALLS(AS_TEXT)};

struct Command {
  Call call{};
  uint32_t size = 0;
  uint32_t choice = 0;  // random bits, for whatever else the call can vary
  bool onOtherThread = false;
};

struct Reply {
  int64_t result = 0;  // or a negative errno
  int brokenPipes = 0;
  pid_t pid = 0;
  uint64_t sent = 0;
  uint64_t received = 0;
  bool readOffTcp = false;
};

// It is plain data, so that it can cross an exec.
class Actor {
 public:
  static constexpr int kCommands = 20;
  static constexpr int kReplies = 21;
  static constexpr int kSetCount = 2;

  explicit Actor(int socket) : socket_(socket) {}

  [[noreturn]] void serve(bool answersFirst) {
    own_ = this;
    handle(SIGPIPE, [](int) { brokenPipes_ = brokenPipes_ + 1; });
    for (int& set : sets_) set = epoll_create1(EPOLL_CLOEXEC);
    setBlocking(socket_, blocks_);
    limitReads(true);
    if (answersFirst) answer(0);
    for (Command command; read(kCommands, &command, sizeof command) == sizeof command;) {
      int64_t result = 0;
      const auto act = [&] { result = perform(command); };
      command.onOtherThread ? std::thread(act).join() : act();
      answer(result);
    }
    _exit(0);
  }

 private:
  static int64_t outcome(int64_t result) { return result < 0 ? -errno : result; }

  void answer(int64_t result) {
    const uint64_t byKernel = receivedByKernel(socket_);
    const bool readOffTcp =
        received_ > std::exchange(receivedBefore_, received_) && byKernel > 0 && byKernel < received_;
    const Reply reply{result, brokenPipes_, getpid(), sent_, received_, readOffTcp};
    brokenPipes_ = 0;
    REQUIRE(write(kReplies, &reply, sizeof reply) == sizeof reply);
  }

  // So that an ordinary blocking read with nothing to get ends too.
  void limitReads(bool limits) const {
    setOption(socket_, SOL_SOCKET, SO_RCVTIMEO, timeval{0, limits ? 1000 : 0});
  }

  int64_t withoutLimit(auto act) {
    setBlocking(socket_, true);
    limitReads(false);
    const int64_t result = act();
    setBlocking(socket_, blocks_);
    limitReads(true);
    return result;
  }

  static std::array<iovec, 3> piecesOf(std::string& bytes) {
    const size_t third = bytes.size() / 3;
    return {{{bytes.data(), third}, {bytes.data(), 0}, {bytes.data() + third, bytes.size() - third}}};
  }

  int64_t writeWith(size_t size, auto call) {
    std::string bytes = patternAt(sent_, size);
    const int64_t count = outcome(call(bytes));
    sent_ += std::max<int64_t>(count, 0);
    return count;
  }

  int64_t readWith(size_t size, auto call, bool peeks = false) {
    std::string bytes(size, 0);
    const int64_t count = outcome(call(bytes));
    REQUIRE(count <= 0 || bytes.substr(0, count) == patternAt(received_, count));
    if (!peeks) received_ += std::max<int64_t>(count, 0);
    return count;
  }

  int64_t writeSome(size_t size, int flags = 0) {
    return writeWith(size, [&](std::string& bytes) { return send(socket_, bytes.data(), size, flags); });
  }
  int64_t readSome(size_t size, int flags = 0) {
    const auto call = [&](std::string& bytes) { return recv(socket_, bytes.data(), size, flags); };
    return readWith(size, call, (flags & MSG_PEEK) != 0);
  }

  // Closes both without disturbing errno.
  static int64_t withPipe(auto use) {
    std::array<int, 2> ends{};
    REQUIRE(pipe(ends.data()) == 0);
    const int64_t result = use(ends[0], ends[1]);
    const int error = errno;
    for (const int each : ends) close(each);
    return errno = error, result;
  }

  ssize_t sendAsFile(const std::string& bytes) const {
    const int file = memfd_create("bytes", MFD_CLOEXEC);
    REQUIRE(write(file, bytes.data(), bytes.size()) == std::ssize(bytes));
    off_t offset = 0;
    const ssize_t count = sendfile(socket_, file, &offset, bytes.size());
    const int error = errno;
    REQUIRE(offset == std::max<ssize_t>(count, 0) && close(file) == 0);
    return errno = error, count;
  }

  ssize_t write(Call call, std::string& bytes, int flags) {
    std::array pieces = piecesOf(bytes);
    const msghdr message{nullptr, 0, pieces.data(), pieces.size(), nullptr, 0, 0};
    switch (call) {
      case Call::kWrite: return ::write(socket_, bytes.data(), bytes.size());
      case Call::kSend: return send(socket_, bytes.data(), bytes.size(), flags);
      case Call::kSendTo: return sendto(socket_, bytes.data(), bytes.size(), flags, nullptr, 0);
      case Call::kWritev: return writev(socket_, pieces.data(), pieces.size());
      case Call::kSendMsg: return sendmsg(socket_, &message, flags);
      case Call::kSendFile: return sendAsFile(bytes);
      case Call::kPrintf: return dprintf(socket_, "%s", bytes.c_str());
      default:
        return withPipe([&](int out, int in) {
          REQUIRE(::write(in, bytes.data(), bytes.size()) == std::ssize(bytes));
          return splice(out, nullptr, socket_, nullptr, bytes.size(), 0);
        });
    }
  }
  static ssize_t write(int fd, const void* bytes, size_t size) { return ::write(fd, bytes, size); }

  ssize_t readAs(Call call, std::string& bytes, int flags) {
    std::array pieces = piecesOf(bytes);
    msghdr message{nullptr, 0, pieces.data(), pieces.size(), nullptr, 0, 0};
    sockaddr_storage sender{};
    socklen_t senderSize = sizeof sender;
    switch (call) {
      case Call::kRead: return read(socket_, bytes.data(), bytes.size());
      case Call::kReadv: return readv(socket_, pieces.data(), pieces.size());
      case Call::kRecvMsg: return recvmsg(socket_, &message, flags);
      case Call::kRecvFrom:
        return recvfrom(socket_, bytes.data(), bytes.size(), flags, reinterpret_cast<sockaddr*>(&sender),
                        &senderSize);
      case Call::kFread: {
        // It stays open, since closing it would close the socket.
        FILE* file = fdopen(socket_, "r");
        REQUIRE(file != nullptr && setvbuf(file, nullptr, _IONBF, 0) == 0);
        return static_cast<ssize_t>(fread(bytes.data(), 1, bytes.size(), file));
      }
      default:
        // A pipe has few slots, and each small packet would take one.
        return withPipe([&](int out, int in) {
          const ssize_t count = splice(socket_, nullptr, in, nullptr, 1, 0);
          return count > 0 ? read(out, bytes.data(), count) : count;
        });
    }
  }

  int64_t select() const {
    std::array<fd_set, 3> sets{};
    for (fd_set& set : sets) FD_SET(socket_, &set);
    FD_SET(kCommands, sets.data());
    timeval none{};
    int64_t bits = ::select(std::max(socket_, kCommands) + 1, &sets[0], &sets[1], &sets[2], &none);
    for (fd_set& set : sets) bits = bits * 10 + (FD_ISSET(socket_, &set) ? 1 : 0);
    return bits;
  }

  int64_t waitOn(int set, int timeout) const {
    std::array<epoll_event, 4> events{};
    const int count = epoll_wait(set, events.data(), events.size(), timeout);
    REQUIRE(count <= 1 && (count < 1 || events[0].data.u64 == 0xabcdef0123456789));
    return count == 1 ? events[0].events : outcome(count);
  }

  int64_t control(int set, int operation, uint32_t events) const {
    epoll_event event{events, {.u64 = 0xabcdef0123456789}};
    return outcome(epoll_ctl(set, operation, socket_, &event));
  }

  int64_t inNewSet(uint32_t events, auto use) const {
    const int set = epoll_create1(EPOLL_CLOEXEC);
    REQUIRE(control(set, EPOLL_CTL_ADD, events) == 0);
    const int64_t result = use(set);
    close(set);
    return result;
  }

  static int64_t isReadyInOuterSet(int inner) {
    const int outer = epoll_create1(EPOLL_CLOEXEC);
    epoll_event event{EPOLLIN, {}};
    REQUIRE(epoll_ctl(outer, EPOLL_CTL_ADD, inner, &event) == 0);
    const int count = epoll_wait(outer, &event, 1, 0);
    close(outer);
    return count;
  }

  // It ends when the peer writes or goes.
  int64_t block(uint32_t choice) {
    pollfd watched{socket_, POLLIN, 0};
    // The kernel raises a reset's error a moment before its input.
    const auto isInput = [](int64_t events) { return (events & (POLLIN | POLLERR)) != 0 ? 1 : 0; };
    const auto wait = [&](int set) { return isInput(waitOn(set, -1)); };
    switch (choice % 5) {
      case 0: return poll(&watched, 1, -1) == 1 ? isInput(watched.revents) : -errno;
      case 1: return inNewSet(EPOLLIN, wait);
      case 2: return inNewSet(EPOLLIN | EPOLLET, wait);
      case 3: return withoutLimit([&] { return readSome(1); });
      default: return withoutLimit([&] { return underSignals(SA_RESTART, [&] { return readSome(1); }); });
    }
  }

  static int64_t underSignals(int flags, auto act) {
    handle(SIGALRM, [](int) {}, flags);
    tickEvery(300);
    const int64_t result = act();
    tickEvery(0);
    return result;
  }

  int64_t writeInHandler(uint32_t size) {
    handlersWork_ = size;
    handle(SIGUSR1, [](int) { own_->handlersWork_ = own_->writeSome(own_->handlersWork_); });
    REQUIRE(raise(SIGUSR1) == 0);
    return handlersWork_;
  }

  int64_t moveTo(int other) {
    for (const int set : sets_) control(set, EPOLL_CTL_DEL, 0);
    return outcome(close(std::exchange(socket_, other)));
  }

  // The parent leaves by exit() or by _exit(), with or without closing.
  int64_t goOnInChild(uint32_t choice) const {
    return withPipe([&](int out, int in) {
      if (fork() != 0) {
        if (choice % 2 == 0) close(socket_);
        choice % 4 < 2 ? std::exit(0) : _exit(0);  // NOLINT(concurrency-mt-unsafe)
      }
      dup2(out, in);
      char none = 0;
      return read(out, &none, 1);
    });
  }

  int64_t readInChild(uint32_t size) {
    return withPipe([&](int out, int in) {
      int64_t count = 0;
      REQUIRE(statusOf(inChild([&] { count = readSome(size), write(in, &count, sizeof count); })) == 0);
      REQUIRE(read(out, &count, sizeof count) == sizeof count);
      received_ += std::max<int64_t>(count, 0);
      return count;
    });
  }

  int64_t spawnWriter(uint32_t size) {
    std::string program = "printf";
    std::string format = "%s";
    std::string bytes = patternAt(sent_, std::min(size, 1000U));
    const std::array<char*, 4> arguments{program.data(), format.data(), bytes.data(), nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket_, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child = 0;
    REQUIRE(posix_spawnp(&child, "printf", &actions, nullptr, arguments.data(), environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    const int status = statusOf(child);
    if (status == 0) sent_ += bytes.size();
    return status;
  }

  [[noreturn]] void exec() const {
    const int state = memfd_create("state", 0);
    REQUIRE(write(state, this, sizeof *this) == sizeof *this && fcntl(socket_, F_SETFD, 0) == 0);
    execl("/proc/self/exe", "differential", "resume", std::to_string(state).c_str(), nullptr);
    _exit(1);
  }

  // Until the peer has read, there is no room.
  int64_t fill() {
    while (writeSome(60'000, MSG_DONTWAIT) > 0) continue;
    return -errno;
  }

  int64_t awaitRoom(uint32_t choice) {
    pollfd watched{socket_, POLLOUT, 0};
    if (choice % 3 == 0) return poll(&watched, 1, -1) == 1 ? watched.revents : -errno;
    return inNewSet(choice % 3 == 1 ? EPOLLOUT : EPOLLOUT | EPOLLET,
                    [&](int set) { return waitOn(set, -1); });
  }

  int64_t exchange(uint32_t rounds, bool begins) {
    for (uint32_t i = 0; i < 2 * rounds; i++)
      REQUIRE(((i % 2 == 0) == begins ? writeSome(1) : readSome(1)) == 1);
    return 0;
  }

  int64_t perform(const Command& command) {
    const auto [call, size, choice, onOtherThread] = command;
    const int writeFlags = (choice % 2 == 0 ? MSG_DONTWAIT : 0) | (choice % 4 < 2 ? MSG_NOSIGNAL : 0);
    const int readFlags = choice % 2 == 0 ? MSG_DONTWAIT : 0;
    const int set = sets_[choice % kSetCount];
    pollfd watched{socket_, POLLIN | POLLOUT | POLLRDHUP | POLLPRI, 0};
    int number = 0;
    socklen_t numberSize = sizeof number;
    switch (call) {
      case Call::kWrite:
      case Call::kSend:
      case Call::kSendTo:
      case Call::kWritev:
      case Call::kSendMsg:
      case Call::kSendFile:
      case Call::kPrintf:
      case Call::kSpliceOut:
        return writeWith(size, [&](std::string& bytes) { return write(command.call, bytes, writeFlags); });
      case Call::kRead:
      case Call::kReadv:
      case Call::kRecvMsg:
      case Call::kRecvFrom:
      case Call::kFread:
      case Call::kSpliceIn:
        return readWith(size, [&](std::string& bytes) { return readAs(command.call, bytes, readFlags); });
      case Call::kWriteInHandler: return writeInHandler(size);
      case Call::kRecv: return readSome(size, readFlags);
      case Call::kPeek: return readSome(size, MSG_PEEK | readFlags);
      case Call::kWaitAll: return readSome(size, MSG_WAITALL);
      case Call::kUnread: return ioctl(socket_, FIONREAD, &number) == 0 ? number : -errno;
      case Call::kSendUrgent: return outcome(send(socket_, "u", 1, MSG_OOB));
      case Call::kRecvUrgent: return outcome(recv(socket_, &number, 1, MSG_OOB));
      case Call::kPoll: return poll(&watched, 1, 0), watched.revents;
      case Call::kSelect: return select();
      case Call::kEpollCtl: return control(set, static_cast<int>(1 + choice / kSetCount % 3), size);
      case Call::kEpollWait: return waitOn(set, 0);
      case Call::kNestedEpoll: return inNewSet(EPOLLIN, isReadyInOuterSet);
      case Call::kSetBlocking: return number = (blocks_ = !blocks_) ? 0 : 1, ioctl(socket_, FIONBIO, &number);
      case Call::kInterruptedRead:
        return withoutLimit([&] { return underSignals(0, [&] { return readSome(command.size); }); });
      case Call::kIdleChild:
        return statusOf(inChild([&] { command.choice % 2 == 0 && close(socket_) == 0; }));
      case Call::kDup: return moveTo(choice % 2 == 0 ? dup(socket_) : fcntl(socket_, F_DUPFD_CLOEXEC, 30));
      case Call::kPassToSelf: return moveTo(passThroughUnixSocket(socket_));
      case Call::kChildGoesOn: return goOnInChild(choice);
      case Call::kChildReads: return readInChild(size);
      case Call::kExec: exec();
      case Call::kSpawnWriter: return spawnWriter(size);
      case Call::kShutDownReading: return outcome(shutdown(socket_, choice % 2 == 0 ? SHUT_RD : SHUT_RDWR));
      case Call::kShutDown: return outcome(shutdown(socket_, SHUT_WR));
      case Call::kAbort: setOption(socket_, SOL_SOCKET, SO_LINGER, linger{1, 0}); [[fallthrough]];
      case Call::kClose: return outcome(close(std::exchange(socket_, -1)));
      case Call::kCloseRange:
        return number = std::exchange(socket_, -1), outcome(close_range(number, number, 0));
      case Call::kExit: std::exit(0);  // NOLINT(concurrency-mt-unsafe)
      case Call::kKill: return raise(SIGKILL);
      case Call::kError: return getsockopt(socket_, SOL_SOCKET, SO_ERROR, &number, &numberSize), number;
      case Call::kPing:
      case Call::kPong:
        return withoutLimit([&] { return exchange(command.size, command.call == Call::kPing); });
      case Call::kBlock: return block(choice);
      case Call::kWriteAll: return withoutLimit([&] { return writeSome(command.size); });
      case Call::kReadAll: return withoutLimit([&] { return readSome(command.size, MSG_WAITALL); });
      case Call::kFill: return fill();
      case Call::kAwaitRoom: return awaitRoom(choice);
    }
    return 0;
  }

  static inline Actor* own_ = nullptr;
  static inline volatile sig_atomic_t brokenPipes_ = 0;

  int socket_;
  std::array<int, kSetCount> sets_{};
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  uint64_t receivedBefore_ = 0;
  int64_t handlersWork_ = 0;
  bool blocks_ = true;
};
