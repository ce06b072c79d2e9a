// What is particular to verbs: tuning, addresses, cost and locked memory.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <deque>

#include "contract/rig.h"
#include "fabric/os/socket_address.h"

namespace sdp::contract {
namespace {

// Runs the cases that match `filter` in a new process, once `prepare` has succeeded there.
void rerun(const char* filter, bool (*prepare)()) {
  const pid_t child = fork();
  if (child == 0) {
    if (prepare()) execl("/proc/self/exe", "native-tests", "-ts=verbs", filter, nullptr);
    _exit(1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

// Root is exempt from the limit, and RDMA descriptors refuse a process that has changed user. So root runs
// the current case again in a new process, as an ordinary user.
bool rerunAsOrdinaryUser(const char* filter) {
  if (geteuid() != 0) return false;
  constexpr uid_t kNobody = 65534;
  rerun(filter, [] { return setuid(kNobody) == 0; });
  return true;
}

class LockedMemoryLimit {
 public:
  explicit LockedMemoryLimit(rlim_t bytes) {
    getrlimit(RLIMIT_MEMLOCK, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    REQUIRE(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
  }
  ~LockedMemoryLimit() { setrlimit(RLIMIT_MEMLOCK, &before_); }

 private:
  rlimit before_{};
};

Address at(const Rig& rig, const char* ip) { return *parseAddress(ip, rig.listenOptions.local.port); }

void trimFully(Rig& rig) {
  for (Fabric* fabric : {rig.dialling.get(), rig.listening.get()}) {
    // A call on another thread may have yet to return.
    rig.until([&] {
      for (int i = 0; i < 3 && fabric->needsTrim(); i++) fabric->trim();
      return !fabric->needsTrim();
    });
  }
}

}  // namespace

VERBS_CASE("the device that has the test address is listed") {
  std::vector<verbs::DeviceInfo> devices;
  REQUIRE_FALSE(verbs::listDevices(devices));
  int found = 0;
  for (const auto& device : devices) {
    for (const auto& port : device.ports) {
      if (std::ranges::count(port.addresses, formatIp(rig.dialOptions.peer)) == 0) continue;
      found++;
      CHECK(port.state == "active");
      CHECK(port.mtu >= 256);
    }
  }
  CHECK(found == 1);
}

IB_CASE("tuning reaches both queue pairs") {
  rig.dialOptions.tuning = {19, 5, 3, 0x68, 7, 200};
  rig.listenOptions.tuning = {20, 1, 2, 0x68, 200, 3};
  rig.connect();
  const auto fields = [](const End& end) {
    const Tuning t = end.pair->rdma()->tuning();
    return std::vector<int>{t.ackTimeout, t.retryCount,         t.rnrRetryCount,
                            t.tos,        t.responderResources, t.initiatorDepth};
  };
  // MANA can't be asked, so it shows each end's own retry counts.
  if (adapterIs({"mana"})) {
    CHECK(fields(rig.client) == std::vector<int>{19, 5, 3, 0x68, 3, kMaxReadsInFlight});
    return;
  }
  // The dialler's retry count governs both ends, and each end's RNR retry count the other.
  CHECK(fields(rig.client) == std::vector<int>{19, 5, 2, 0x68, 3, kMaxReadsInFlight});
  CHECK(fields(rig.server) == std::vector<int>{20, 5, 3, 0x68, kMaxReadsInFlight, 3});
}

IB_CASE("a read depth of zero at either end stops reads in that direction only") {
  SUBCASE("the dialler never reads") { rig.dialOptions.tuning.initiatorDepth = 0; }
  SUBCASE("the acceptor serves none") { rig.listenOptions.tuning.responderResources = 0; }
  rig.connect();
  CHECK(rig.client.pair->rdma()->tuning().initiatorDepth == 0);
  CHECK(rig.server.pair->rdma()->tuning().responderResources == 0);
  CHECK(rig.server.pair->rdma()->tuning().initiatorDepth > 0);
  CHECK_FALSE(rig.server.pair->rdma()->expose(bytesOf(pattern(100))));
}

// NOLINTBEGIN(concurrency-mt-unsafe): only a forked child sets it
IB_CASE("with RDMAV_FORK_SAFE, the heap is never registered, so a forked child has all of it") {
  if (std::getenv("RDMAV_FORK_SAFE") == nullptr)
    return rerun("-tc=with RDMAV_FORK_SAFE*", [] { return setenv("RDMAV_FORK_SAFE", "1", 1) == 0; });
  rig.connect();
  const std::string data = pattern(1 << 20);
  CHECK_FALSE(rig.client.pair->rdma()->expose(bytesOf(data)));
  const pid_t child = fork();
  if (child == 0) _exit(data == pattern(1 << 20) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  rig.client.pair.reset();
}
// NOLINTEND(concurrency-mt-unsafe)

VERBS_CASE("loopback is reached through a device, and looks like loopback at both ends") {
  for (const auto& [listen, dial, seen] : {std::array{"127.0.0.1", "127.0.0.1", "127.0.0.1"},
                                           {"0.0.0.0", "0.0.0.0", "127.0.0.1"},
                                           {"::", "127.0.0.1", "127.0.0.1"},
                                           {"::1", "::1", "::1"}}) {
    INFO(std::string(listen));
    End client;
    End server;
    rig.listenOptions.local = at(rig, listen);
    rig.dialOptions.peer = at(rig, dial);
    rig.connect(client, server);
    CHECK(client.pair->peerAddress() == at(rig, seen));
    CHECK(server.pair->localAddress() == at(rig, seen));
    CHECK(server.pair->peerAddress() == client.pair->localAddress());
    CHECK(server.pair->peerAddress().isLoopback());
    CHECK(server.request == std::string("hello").append(kMaxRequestData - 5, '\0'));
    rig.incoming.listener.reset();
  }
}

VERBS_CASE("a listener gets no request for an address that it doesn't cover") {
  Address destination = rig.dialOptions.peer;
  SUBCASE("loopback, at the device's address") { rig.listenOptions.local = at(rig, "127.0.0.1"); }
  SUBCASE("the device's address, at loopback") { destination = at(rig, "127.0.0.1"); }
  SUBCASE("ipv6Only, at IPv4") {
    rig.listenOptions.local = at(rig, "::");
    rig.listenOptions.ipv6Only = true;
    destination = at(rig, "127.0.0.1");
  }
  rig.listen();
  CHECK(rig.refusal(destination).cause == Cause::kNoListener);
}

VERBS_CASE("a wildcard listener clashes with one on an address") {
  rig.listen();
  rig.listenOptions.local = at(rig, "::");
  CHECK(rig.listening->listen(rig.listenOptions, rig.incoming).failure.error == EADDRINUSE);
}

VERBS_CASE("a dialler binds the local address and port that it is given") {
  rig.dialOptions.local = rig.dialOptions.peer;
  rig.dialOptions.local.port++;
  rig.connect();
  CHECK(rig.server.pair->peerAddress() == rig.dialOptions.local);
}

IB_CASE("small sends are inline, chained, seldom signaled, and register nothing") {
  rig.connect(32);
  const verbs::Counters before = rig.counters;
  for (int i = 0; i < 32; i++) rig.send(rig.client, pattern(80));
  rig.client.pair->flush();
  rig.until([&] { return rig.server.messages.size() == 32; });
  const bool inlined = !adapterIs({"mana", "hfi1"});
  CHECK(rig.counters.inlineSends == (inlined ? 32 : 0));
  CHECK(rig.counters.sendPosts == 1);
  CHECK(rig.counters.signaledSends == 2);
  CHECK(rig.counters.receivePosts == 2);
  if (inlined) CHECK(rig.counters.registrations == before.registrations);
}

IB_CASE("large sends, posted one at a time, are seldom signaled") {
  rig.connect(32, 65552);
  for (size_t sent = 1; sent <= 32; sent++) {
    rig.send(rig.client, pattern(65552));
    rig.client.pair->flush();
    rig.until([&] { return rig.server.messages.size() == sent; });
  }
  CHECK(rig.counters.signaledSends == 4);
}

IB_CASE("an idle connection gives back its send buffer unasked") {
  rig.connect(0);
  const uint64_t idleBytes = rig.counters.registeredBytes;
  rig.server.post(1, 65552);
  rig.send(rig.client, pattern(65552));
  rig.client.pair->flush();
  rig.until([&] { return !rig.server.messages.empty(); });
  CHECK(rig.counters.registeredBytes > 2 * 65552);
  const uint64_t completions = rig.counters.completions;
  REQUIRE(rig.dialling->needsTrim());
  rig.dialling->trim();
  rig.until([&] { return rig.counters.completions > completions; });
  trimFully(rig);
  CHECK(rig.counters.registeredBytes == idleBytes);
}

VERBS_CASE("with 8 MiB to lock, large buffers leave room for 300 ends, and all can send") {
  if (rerunAsOrdinaryUser("-tc=with 8 MiB to lock*")) return;
  const LockedMemoryLimit limit(8 << 20);
  rig.connect(0);
  std::vector<Buffer> large(1);
  while (large.size() < 200 && !rig.client.pair->allocate(65552, large.back())) large.emplace_back();
  large.pop_back();
  CHECK(large.size() > 16);
  // Most adapters lock rings too.
  std::deque<End> ends(adapterIs({"mlx5", "irdma", "bnxt_re", "erdma", "mana"}) ? 60 : 300);
  for (size_t i = 0; i < ends.size(); i += 2) rig.connect(ends[i], ends[i + 1]);
  for (End& end : ends) rig.send(end, pattern(2064));
  for (End& end : ends) end.pair->flush();
  rig.until([&] {
    return std::ranges::all_of(ends, [](const End& end) { return !end.messages.empty() || end.closed; });
  });
  for (const End& end : ends) CHECK_MESSAGE(!end.closed, end.closed->detail);
  for (const Buffer& buffer : large) rig.client.pair->release(buffer);
  rig.client.pair.reset();
  rig.server.pair.reset();
  ends.clear();
  rig.until([&] { return rig.counters.queuePairs == 0; });
  trimFully(rig);
  CHECK(rig.counters.registeredBytes == 0);
  CHECK(rig.counters.queuePairs == 0);
}

VERBS_CASE("with 64 KiB to lock, a refusal states the amounts and sends go on in smaller pieces") {
  if (rerunAsOrdinaryUser("-tc=with 64 KiB to lock*")) return;
  rig.connect(0);
  const LockedMemoryLimit limit(64 << 10);
  Buffer buffer;
  Failure failure;
  for (int i = 0; i < 40 && !(failure = rig.client.pair->allocate(2064, buffer)); i++) {
    rig.client.pair->postReceive(buffer);
  }
  CHECK(failure.cause == Cause::kLockedMemory);
  CHECK(failure.detail.find("64 KiB") != std::string::npos);
  const size_t room = rig.client.pair->beginSend(64, 65552).size();
  CHECK((room >= 64 && room < 65552));
}

VERBS_CASE("at the lock limit a connection is refused with that cause, until spare buffers make room") {
  if (rerunAsOrdinaryUser("-tc=at the lock limit*")) return;
  const LockedMemoryLimit limit(1 << 20);
  rig.connect(0);
  std::vector<Buffer> spare(1);
  Failure failure;
  while (spare.size() < 1000 && !(failure = rig.client.pair->allocate(2064, spare.back())))
    spare.emplace_back();
  spare.pop_back();
  CHECK(failure.cause == Cause::kLockedMemory);
  if (adapterIs({"mlx5", "irdma", "bnxt_re", "erdma", "mana"})) {
    failure = rig.refusal(rig.dialOptions.peer);
    CHECK(failure.cause == Cause::kLockedMemory);
    CHECK(failure.detail.find("the adapter's queues") != std::string::npos);
  }
  for (const Buffer& buffer : spare) rig.client.pair->release(buffer);
  End client;
  rig.dial(client, rig.dialOptions.peer);
  REQUIRE_FALSE(client.closed);
  client.post(1, 65552);
}

VERBS_CASE("1000 ends work, which is more than one completion queue may hold") {
  std::deque<End> ends(1000);
  for (size_t i = 0; i < ends.size(); i += 2) rig.connect(ends[i], ends[i + 1], kMaxPostedReceives, 16);
  for (size_t i = 0; i < ends.size(); i += 2) {
    rig.send(ends[i], pattern(16, i));
    ends[i].pair->flush();
  }
  size_t next = 0;
  rig.until([&] {
    for (; next < ends.size() && ends[next].pair->drained(); next += 2) ends[next].pair.reset();
    return next == ends.size();
  });
  for (size_t i = 0; i < ends.size(); i += 2) {
    rig.until([&] { return ends[i + 1].closed.has_value(); });
    CHECK(ends[i + 1].messages == std::vector{pattern(16, i)});
  }
}

}  // namespace sdp::contract
