// The shipping mailbox between two threads, for ThreadSanitizer. An update is a plain variable, so an
// ordering that is too weak shows as a data race, on any processor; a lost wake-up shows as a reader that
// never wakes.
#include <poll.h>
#include <sys/eventfd.h>

#include <thread>

#include "fabric/os/descriptor.h"
#include "fabric/shm/mailbox.h"
#include "support/random.h"
#include "support/require.h"

using namespace sdp;
using namespace sdp::shm;
using namespace sdp::testing;

namespace {

constexpr uint32_t kSlots = 4;
constexpr uint32_t kPosts = 100'000;

struct Shared {
  std::atomic<uint32_t> head{0};
  std::array<MailboxEntry, kSlots + 1> entries{};
  std::array<uint32_t, kSlots + 1> updates{};
  std::array<std::atomic<uint32_t>, kSlots + 1> answered{};
  Descriptor doorbell{eventfd(0, EFD_CLOEXEC)};
};

void postAll(Shared& shared) {
  Mailbox mailbox(shared.head);
  Random random(1);
  std::array<uint32_t, kSlots + 1> sent{};
  for (uint32_t post = 0; post < kPosts; post++) {
    const uint32_t slot = random.between(1, kSlots);
    // One update a slot at a time, so each needs its own wake-up.
    for (uint32_t was; (was = shared.answered[slot].load()) != sent[slot];) shared.answered[slot].wait(was);
    shared.updates[slot] = ++sent[slot];
    const Mailbox::Posted posted = mailbox.post(slot, shared.entries[slot]);
    require(posted != Mailbox::Posted::kCorrupt, "an honest reader never looks corrupt");
    if (posted == Mailbox::Posted::kReaderAsleep) eventfd_write(shared.doorbell.get(), 1);
  }
}

}  // namespace

int main() {
  Shared shared;
  std::thread writer(postAll, std::ref(shared));
  Mailbox mailbox(shared.head);
  std::vector<uint32_t> slots;
  uint32_t sleeps = 0;
  for (uint32_t taken = 0; taken < kPosts;) {
    if (mailbox.hasEntries()) {
      require(mailbox.take(slots, [&](uint32_t slot) { return &shared.entries[slot]; }), "it is intact");
      for (const uint32_t slot : slots) {
        require(shared.updates[slot] == shared.answered[slot].load() + 1, "each update comes once");
        shared.answered[slot]++;
        shared.answered[slot].notify_one();
        taken++;
      }
    } else if (mailbox.sleep()) {
      pollfd doorbell{shared.doorbell.get(), POLLIN, 0};
      require(poll(&doorbell, 1, 30'000) == 1, "no wake-up is lost");
      eventfd_t rings = 0;
      eventfd_read(doorbell.fd, &rings);
      sleeps++;
    }
  }
  writer.join();
  require(sleeps > 0, "the reader did sleep");
  std::printf("mailbox: %u posts and %u sleeps between two threads, none lost\n", kPosts, sleeps);
}
