// The shipping ring between two threads, for ThreadSanitizer. An entry's fields are plain variables, so an
// ordering that is too weak shows as a data race, on any processor; a lost wake-up shows as a reader that
// never wakes.
#include <poll.h>
#include <sys/eventfd.h>

#include <thread>

#include "fabric/os/descriptor.h"
#include "fabric/shm/ring.h"
#include "support/random.h"
#include "support/require.h"

using namespace sdp;
using namespace sdp::shm;
using namespace sdp::testing;

namespace {

constexpr uint32_t kEntries = 100'000;

alignas(Shared) std::array<std::array<std::byte, Layout{}.segmentSize()>, 2> bytes;
const std::array memory{FirstSegment(bytes[0].data(), {}), FirstSegment(bytes[1].data(), {})};
const Descriptor doorbell(eventfd(0, EFD_CLOEXEC));

Ring ringOf(size_t side) {
  Ring ring;
  ring.attach(memory[side]);
  ring.attachPeer(memory[1 - side]);
  return ring;
}

void sendAll() {
  Ring ring = ringOf(0);
  Random random(1);
  for (uint32_t sent = 0; sent < kEntries;) {
    Entry* entry = ring.reserve();
    if (entry != nullptr) {
      entry->length = sent++;
      ring.commit();
    }
    if (entry != nullptr && sent < kEntries && random.percent(50)) continue;
    if (ring.publish()) eventfd_write(doorbell.get(), 1);
    // Now and then nothing follows a batch, which so needs its own wake-up.
    if (entry != nullptr && !random.percent(2)) continue;
    while (memory[1].shared->taken.load(std::memory_order_relaxed) != sent) std::this_thread::yield();
  }
}

}  // namespace

int main() {
  const std::jthread writer(sendAll);
  Ring ring = ringOf(1);
  uint32_t sleeps = 0;
  for (uint32_t taken = 0; taken < kEntries;) {
    if (const Entry* entry = ring.front()) {
      ring.disarm();
      require(entry->length == taken++, "each entry comes once, in order");
      ring.pop();
    } else if (ring.arm()) {
      pollfd watched{doorbell.get(), POLLIN, 0};
      require(poll(&watched, 1, 30'000) == 1, "no wake-up is lost");
      eventfd_t rings = 0;
      eventfd_read(doorbell.get(), &rings);
      ring.disarm();
      sleeps++;
    }
  }
  require(sleeps > 0, "the reader did sleep");
  std::printf("ring: %u entries and %u sleeps between two threads, none lost\n", kEntries, sleeps);
}
