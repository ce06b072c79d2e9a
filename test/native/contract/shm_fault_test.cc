// What shared memory does when its peer misuses it, or when it is full.
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/mman.h>

#include <cstdlib>

#include "contract/rig.h"
#include "fabric/shm/layout.h"
#include "fabric/shm/segment.h"

namespace sdp::contract {
namespace {

const auto kPage = static_cast<size_t>(getpagesize());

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

TEST_CASE("a segment's reader can neither write to it nor take its pages away" * doctest::test_suite("shm")) {
  shm::Segment segment;
  Descriptor file;
  REQUIRE_FALSE(segment.create(kPage, file));
  CHECK(mmap(nullptr, kPage, PROT_WRITE, MAP_SHARED, file.get(), 0) == MAP_FAILED);
  CHECK(write(file.get(), "x", 1) < 0);
  CHECK(ftruncate(file.get(), 0) < 0);
  CHECK(fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(kPage)) < 0);
}

TEST_CASE("memory that could raise SIGBUS is never mapped" * doctest::test_suite("shm")) {
  shm::Segment made;
  shm::Segment mapped;
  Descriptor sealed;
  REQUIRE_FALSE(made.create(kPage, sealed));
  const Descriptor unsealed(memfd_create("unsealed", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  REQUIRE(ftruncate(unsealed.get(), static_cast<off_t>(kPage)) == 0);
  CHECK(mapped.map(unsealed, kPage).error == EPROTO);
  CHECK(mapped.map(sealed, 2 * kPage).error == EPROTO);
  CHECK_FALSE(mapped.map(sealed, kPage));
}

SHM_CASE("a message that lies outside its sender's segments is a protocol error") {
  rig.connect();
  constexpr uint32_t kSize = shm::kInlineSize + 1;
  // A link's first block lies just after its slots. The ring's entry reaches the peer only at the flush.
  std::byte* block = rig.client.pair->beginSend(16, kSize).data();
  rig.client.pair->commitSend();
  shm::Entry& entry = shm::FirstSegment(block - shm::Layout{}.blocksOffset(), {}).ring[0];
  REQUIRE(entry.length == kSize);
  SUBCASE("past the end") { entry.block = {0, shm::Layout{}.segmentSize() - kSize + 1}; }
  SUBCASE("in a segment that was never added") { entry.block = {1, 0}; }
  SUBCASE("in one that can't exist") { entry.block = {shm::kMaxSegments, 0}; }
  rig.client.pair->flush();
  rig.until([&] { return rig.server.closed.has_value(); });
  CHECK(rig.server.closed->error == EPROTO);
  CHECK(rig.server.messages.empty());
}

SHM_CASE("a close that finds the ring full still arrives, after its messages") {
  End client;
  End server;
  rig.connect();
  rig.connect(client, server);
  rig.send(rig.client, "last");
  for (uint32_t i = 0; i < shm::Layout{}.ringSize(); i++) client.pair->sideChannel()->nudge();
  REQUIRE(client.pair->beginSend(16, 16).empty());
  rig.client.pair.reset();
  rig.until([&] { return rig.server.closed.has_value(); });
  CHECK(rig.server.messages == std::vector<std::string>{"last"});
  CHECK_FALSE(server.closed);
}

SHM_CASE("an end that has sent an alert is woken by its peer's close, though it is not armed") {
  rig.connect();
  rig.send(rig.server, "disarms");
  rig.server.pair->flush();
  rig.dialling->onReadable();
  pollfd client{rig.dialling->descriptor(), POLLIN, 0};
  REQUIRE(poll(&client, 1, 0) == 0);
  rig.client.pair->sideChannel()->alert();
  SUBCASE("the alert comes first") { rig.listening->onReadable(); }
  SUBCASE("the two cross") {}
  rig.server.pair.reset();
  rig.listening->onReadable();
  CHECK(poll(&client, 1, 0) == 1);
}

OVERCOMMIT_CASE("with no memory to commit, a link gets no more segments, and its connections go on") {
  rig.connect(1, kMaxBufferSize);
  const CommitHog hog;
  const uint64_t before = rig.budget.bytes;
  CHECK(rig.client.pair->beginSend(64, kMaxBufferSize).empty());
  CHECK(rig.budget.bytes == before);
  rig.send(rig.client, "short");
  rig.client.pair->flush();
  rig.until([&] { return !rig.server.messages.empty(); });
  CHECK(rig.server.messages[0] == "short");
}

OVERCOMMIT_CASE("with no memory to commit, a link's untouched pages are still there") {
  rig.connect(kMaxPostedReceives);
  const CommitHog hog;
  for (uint32_t i = 0; i < kMaxPostedReceives; i++) rig.send(rig.client, pattern(2000, i));
  rig.client.pair->flush();
  rig.until([&] { return rig.server.messages.size() == kMaxPostedReceives; });
  CHECK(rig.server.messages.back() == pattern(2000, kMaxPostedReceives - 1));
}

TEST_CASE("where pages may be refused, memory with holes is never mapped" *
          doctest::test_suite("overcommit") * doctest::skip(!hasStrictOvercommit())) {
  shm::Segment made;
  Descriptor whole;
  REQUIRE_FALSE(made.create(kPage, whole));
  const Descriptor sparse(memfd_create("sparse", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  REQUIRE(ftruncate(sparse.get(), static_cast<off_t>(kPage)) == 0);
  REQUIRE(fcntl(sparse.get(), F_ADD_SEALS, fcntl(whole.get(), F_GET_SEALS)) == 0);
  CHECK(shm::Segment().map(sparse, kPage).error == EPROTO);
  CHECK_FALSE(shm::Segment().map(whole, kPage));
}

}  // namespace sdp::contract
