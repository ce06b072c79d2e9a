// Shared pages that the kernel can't back. Each SIGBUS here is a real one.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "contract/rig.h"
#include "fabric/os/descriptor.h"
#include "fabric/shm/layout.h"

namespace sdp::contract {
namespace {

const auto kPage = static_cast<size_t>(getpagesize());

// Maps a page beyond the end of a file, over the one at `address` if that is given.
std::byte* mapUnbackedPage(std::byte* address) {
  const Descriptor empty(memfd_create("empty", MFD_CLOEXEC));
  std::byte* start = address != nullptr ? address - reinterpret_cast<uintptr_t>(address) % kPage : nullptr;
  void* page = mmap(start, kPage, PROT_READ | PROT_WRITE, MAP_SHARED | (start != nullptr ? MAP_FIXED : 0),
                    empty.get(), 0);
  REQUIRE(page != MAP_FAILED);
  return static_cast<std::byte*>(page);
}

// Under strict overcommit accounting, takes all the memory that the kernel will promise this process.
class CommitHog {
 public:
  CommitHog() {
    // The heap can't grow meanwhile.
    mallopt(M_MMAP_MAX, 0);               // NOLINT(concurrency-mt-unsafe): there is one thread
    mallopt(M_TRIM_THRESHOLD, 64 << 20);  // NOLINT(concurrency-mt-unsafe)
    pattern(4 << 20);
    mappings_.reserve(kMaxMappings);
    for (size_t size = size_t{1} << 30; size >= kPage && mappings_.size() < kMaxMappings;) {
      void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (memory == MAP_FAILED) {
        size /= 2;
      } else {
        mappings_.emplace_back(static_cast<std::byte*>(memory), size);
      }
    }
  }
  CommitHog(const CommitHog&) = delete;
  CommitHog& operator=(const CommitHog&) = delete;
  ~CommitHog() {
    for (const MutableBytes mapping : mappings_) munmap(mapping.data(), mapping.size());
  }

 private:
  static constexpr size_t kMaxMappings = 256;
  std::vector<MutableBytes> mappings_;
};

// NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets it
bool hasStrictOvercommit() { return std::getenv("SDP_TEST_STRICT_OVERCOMMIT") != nullptr; }

}  // namespace

#define SHM_CASE(name) SDP_DEFINE_CASE(SDP_ON_SHM, name, DOCTEST_ANONYMOUS(body))
#define SDP_ON_STRICT_SHM(name, body) \
  SDP_CASE_ON(name, body, Kind::kShm, "overcommit", !hasStrictOvercommit())
#define OVERCOMMIT_CASE(name) SDP_DEFINE_CASE(SDP_ON_STRICT_SHM, name, DOCTEST_ANONYMOUS(body))

SHM_CASE("a send that faults is never delivered, and resets its link") {
  End client;
  End server;
  rig.connect();
  rig.connect(client, server);
  rig.client.pair->setReadMark(0);
  client.pair->setReadMark(0);
  rig.send(rig.client, "before");
  const MutableBytes room = rig.client.pair->beginSend(64, 100);
  mapUnbackedPage(room.data());
  std::ranges::fill(room, std::byte{1});
  rig.client.pair->commitSend();
  rig.client.pair->setReadMark(0);
  // The server looks first, so that it finds only a closed socket, as it would after a death.
  rig.listening->onReadable();
  rig.listening->onReadable();
  rig.listening->poll();
  rig.until([&] { return rig.client.closed && rig.server.closed && client.closed && server.closed; });
  CHECK(rig.client.closed->error == ENOBUFS);
  CHECK(rig.server.closed->error == ECONNRESET);
  CHECK(rig.server.messages == std::vector<std::string>{"before"});
  CHECK_FALSE((rig.server.readMark || server.readMark));

  End nextClient;
  End nextServer;
  rig.connect(nextClient, nextServer);
  rig.send(nextClient, "after");
  rig.until([&] { return !nextServer.messages.empty(); });
  CHECK(nextServer.messages[0] == "after");
}

SHM_CASE("a receive buffer that faults gives an error, and no message") {
  rig.connect(0);
  Buffer buffer;
  REQUIRE_FALSE(rig.server.pair->allocate(2064, buffer));
  rig.server.pair->postReceive(buffer);
  rig.send(rig.client, "lost");
  mapUnbackedPage(buffer.data);
  rig.until([&] { return rig.client.closed && rig.server.closed; });
  CHECK(rig.server.closed->error == ENOBUFS);
  CHECK(rig.server.messages.empty());
}

SHM_CASE("a reference that points outside the arena is a protocol error") {
  rig.connect(0);
  Buffer buffer;
  REQUIRE_FALSE(rig.server.pair->allocate(2064, buffer));
  rig.server.pair->postReceive(buffer);
  rig.send(rig.client, pattern(2000));
  shm::Prefix{2000, true, shm::kSegmentSize - shm::kCacheLine}.store(buffer.data);
  rig.until([&] { return rig.server.closed.has_value(); });
  CHECK(rig.server.closed->error == EPROTO);
  CHECK(rig.server.messages.empty());
}

SHM_CASE("a SIGBUS outside a link still ends the process") {
  rig.connect();
  volatile std::byte* page = mapUnbackedPage(nullptr);
  for (const bool sent : {false, true}) {
    const pid_t child = fork();
    if (child == 0) {
      prctl(PR_SET_DUMPABLE, 0);
      close(STDERR_FILENO);  // a sanitizer's handler reports the signal, and exits
      alarm(10);
      if (sent) raise(SIGBUS);
      if (!sent) *page = std::byte{1};
      _exit(0);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    CHECK((WIFSIGNALED(status) ? WTERMSIG(status) == SIGBUS : WEXITSTATUS(status) != 0));
  }
}

OVERCOMMIT_CASE("with no memory to commit, new buffers are refused and an open connection goes on in stubs") {
  rig.connect(1, kMaxBufferSize);
  const CommitHog hog;
  Failure failure;
  Buffer buffer;
  for (int i = 0; i < 10'000 && !failure; i++) failure = rig.server.pair->allocate(kMaxBufferSize, buffer);
  CHECK(failure.error == ENOBUFS);
  const MutableBytes room = rig.client.pair->beginSend(64, kMaxBufferSize);
  REQUIRE(room.size() == shm::kStubSize);
  std::ranges::fill(room, std::byte{'x'});
  rig.client.pair->commitSend();
  rig.until([&] { return !rig.server.messages.empty(); });
  CHECK(rig.server.messages[0] == std::string(shm::kStubSize, 'x'));
}

OVERCOMMIT_CASE("with no memory to commit, a send into a hole that the peer punched gives an error") {
  rig.connect(1, kMaxBufferSize);
  const MutableBytes room = rig.client.pair->beginSend(64, kMaxBufferSize);
  REQUIRE(madvise(room.data() - reinterpret_cast<uintptr_t>(room.data()) % kPage, room.size(), MADV_REMOVE) ==
          0);
  const CommitHog hog;
  std::ranges::fill(room, std::byte{1});
  rig.client.pair->commitSend();
  rig.until([&] { return rig.client.closed && rig.server.closed; });
  CHECK(rig.client.closed->error == ENOBUFS);
  CHECK(rig.server.messages.empty());
}

}  // namespace sdp::contract
