// Two processes' worth of the shipping code, in one thread: joined streams on a real link and real sockets.
#pragma once

#include <poll.h>

#include <deque>

#include "sdp/join/joined_stream.h"
#include "socket/os_socket.h"
#include "support/pattern.h"
#include "support/shm_fabric.h"

namespace sdp::testing {

inline bool isReady(int fd, short events) {
  pollfd watched{fd, events, 0};
  return poll(&watched, 1, 0) != 0;
}

// One end of a connection, with a program that reads and writes whenever readiness() lets it.
struct Talker final : join::JoinedStream::Owner {
  using Ready = join::JoinedStream::Ready;

  explicit Talker(Descriptor own) : socket(std::move(own)), kernel(socket.get()) {}

  // Says whether it made any call.
  bool talk() {
    if (!socket) return false;
    const auto ready = stream ? stream->readiness() : join::JoinedStream::Readiness{};
    const auto may = [&](Ready own, short events) {
      return own == Ready::kAsKernel ? isReady(socket.get(), events) : own == Ready::kYes;
    };
    const bool reads = !paused && !readOver && may(ready.read, POLLIN);
    const bool writes = toWrite > 0 && may(ready.write, POLLOUT);
    if (reads) readSome();
    if (writes) writeSome();
    return reads || writes;
  }

  void readSome() {
    static std::array<std::byte, 30'000> buffer;
    const int64_t count = stream ? stream->read(buffer) : kernel.receive(buffer);
    corrupt = corrupt || (count > 0 && !matchesPattern(read, std::span(buffer).first(count)));
    read += std::max<int64_t>(count, 0);
    ended = count == 0;
    readOver = count <= 0 && count != -EAGAIN;
  }

  void writeSome() {
    const iovec piece{const_cast<std::byte*>(pattern(written, 0).data()), std::min<size_t>(toWrite, 100'000)};
    Gather bytes({&piece, 1});
    const int64_t count = stream ? stream->write(bytes) : kernel.send(bytes);
    written += std::max<int64_t>(count, 0);
    if (count != -EAGAIN) toWrite = count < 0 ? 0 : toWrite - count;
  }

  void shutDown() { stream ? stream->shutDown() : kernel.shutDown(); }
  void close() {
    if (stream) stream->close();
    stream.reset();
    socket = {};
  }

  void onReadinessChanged() override {}
  void onWorkDue() override { workDue = true; }

  Descriptor socket;
  sockets::OsSocket kernel;
  std::optional<join::JoinedStream> stream;
  Time deadline = kNever;
  uint64_t toWrite = 0;
  uint64_t written = 0;
  uint64_t read = 0;
  bool workDue = false;
  bool paused = false;
  bool readOver = false;
  bool ended = false;
  bool corrupt = false;
};

struct Party final : ListenerEvents {
  Party(Descriptor meeting, const Settings& settings)
      : fabric(budget, std::move(meeting)), settings(settings) {}

  // Once it has armed its links, it looks at them again only when their descriptor says so.
  bool turn(Time now) {
    bool worked = isReady(fabric.descriptor(), POLLIN);
    if (worked) fabric.onReadable();
    for (Talker& talker : talkers) {
      worked |= talker.talk();
      if (!talker.stream) continue;
      const bool due = std::exchange(talker.workDue, false) || talker.deadline <= now;
      if (due || talker.stream->watchesKernel()) talker.deadline = talker.stream->run(now);
      worked |= due;
    }
    worked |= stack.run(now);
    if (worked || !asleep) worked |= fabric.poll();
    asleep = worked ? false : asleep || fabric.arm();
    return !asleep;
  }

  void onRequest(std::unique_ptr<QueuePair> pair, Bytes request) override {
    const std::optional<Hello> hello = decodeHello(request);
    Talker* talker = std::exchange(expected, nullptr);
    if (hello && talker != nullptr && talker->socket)
      talker->stream.emplace(stack, settings, talker->kernel, *talker, std::move(pair), hello);
  }

  Budget budget;
  ShmFabric fabric;
  std::unique_ptr<Listener> listener = fabric.listen({}, *this).value;
  Stack stack{budget};
  Settings settings;
  std::deque<Talker> talkers;
  Talker* expected = nullptr;
  bool asleep = false;
};

struct ShmScene {
  ShmScene(std::array<Descriptor, 2> meeting, const Settings& settings)
      : client(std::move(meeting[0]), settings), server(std::move(meeting[1]), settings) {}

  void connect(std::array<Descriptor, 2> sockets) {
    Talker& talker = client.talkers.emplace_back(std::move(sockets[0]));
    server.expected = &server.talkers.emplace_back(std::move(sockets[1]));
    if (std::unique_ptr<shm::Pair> pair = client.fabric.openPair().value)
      talker.stream.emplace(client.stack, client.settings, talker.kernel, talker, std::move(pair),
                            std::nullopt);
    client.asleep = false;
  }

  void settle() {
    for (int turns = 0; int{client.turn(now)} + int{server.turn(now)} > 0; turns++)
      require(turns < 20'000, "no loop spins");
  }
  void pass(Time time) {
    now += time;
    settle();
  }

  // Closes every stream, and gives the link the time to close too.
  void finish() {
    for (Party* party : {&client, &server}) std::ranges::for_each(party->talkers, &Talker::close);
    for (int second = 0; second < 5; second++) {
      pass(std::chrono::seconds(1));
      for (Party* party : {&client, &server}) party->fabric.trim();
    }
  }
  bool holdsNothing() const { return client.budget.bytes + server.budget.bytes == 0; }

  Party client;
  Party server;
  Time now{};
};

}  // namespace sdp::testing
