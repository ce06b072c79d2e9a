// Joined streams on a link, while anything at all is written to either side's memory or sent on its control
// socket. Each side is thus the other's hostile peer.
#include <fcntl.h>

#include "fabric/os/thread.h"
#include "fabric/os/unix_socket.h"
#include "fuzz/forgery.h"
#include "fuzz/input.h"
#include "fuzz/kernel/fake_kernel.h"
#include "fuzz/shm_scene.h"

using namespace sdp;
using namespace sdp::shm;
using namespace sdp::testing;

namespace {

constexpr uint64_t kMemoryLimit = 4 << 20;

// Mostly where something is kept.
size_t anyOffset(Input& input, const FirstSegment& segment) {
  constexpr Layout kLayout;
  const size_t slot = kLayout.slotsOffset() + input.take() % kMostConnections * sizeof(Slot);
  const auto newest =
      std::ranges::max_element(segment.ring, {}, [](const Entry& entry) { return entry.stamp.load(); });
  const size_t entry =
      (newest - segment.ring.begin() + kLayout.ringSize() + 1 - input.take() % 4) % kLayout.ringSize();
  switch (input.take() % 5) {
    case 0:
      return input.pick({offsetof(Shared, sleep), offsetof(Shared, taken), offsetof(Shared, overflows)});
    case 1: return slot + input.take() % 8 * 4;
    case 2: return slot + offsetof(Position, sdpRead) + input.pick({0, 4, 8, 12, 64, 68});
    case 3: return sizeof(Shared) + entry * sizeof(Entry) + input.take() % 10 * 4;
    default: return kLayout.blocksOffset() + input.take<uint16_t>();
  }
}

void scribble(Input& input) {
  if (fake::kernel().firstSegments.empty()) return;
  std::byte* memory = fake::kernel().firstSegments[input.take() % fake::kernel().firstSegments.size()];
  std::byte* target = memory + anyOffset(input, {memory, Layout{}});
  uint32_t word = 0;
  std::memcpy(&word, target, sizeof word);
  word = input.flag() ? word + input.take<int8_t>() : input.take<uint32_t>();
  std::memcpy(target, &word, sizeof word);
}

void forge(Input& input, const Descriptor& socket) {
  const std::vector<std::byte> bytes = forgeMessage(input, 1);
  const Descriptor file = input.flag() ? forgeSegment(input) : Descriptor();
  const std::array files{file.get(), file.get()};
  sendMessage(socket, bytes, std::span(files).first(file ? 1 + input.take() % 2 : 0));
}

void act(Input& input, Party& party) {
  Talker& talker = party.talkers[input.take() % party.talkers.size()];
  if (!talker.socket) return;
  switch (input.take() % 8) {
    case 0: talker.paused = !talker.paused; break;
    case 1: talker.shutDown(); break;
    case 2: talker.close(); break;
    case 3:
      if (talker.stream) talker.stream->leave();
      break;
    case 4:
      if (talker.stream) talker.stream->drain();
      break;
    default: talker.toWrite = input.pick({1, 3000, 100, 20'000, 3000, 1, 20'000, 170'000});
  }
  party.asleep = false;
}

void play(Input& input) {
  std::array<Descriptor, 2> meeting = openSocketPair(SOCK_SEQPACKET);
  const std::array copies{Descriptor(fcntl(meeting[0].get(), F_DUPFD_CLOEXEC, 0)),
                          Descriptor(fcntl(meeting[1].get(), F_DUPFD_CLOEXEC, 0))};
  ShmScene scene(std::move(meeting), {});
  scene.client.budget.memoryLimit = scene.server.budget.memoryLimit = kMemoryLimit;
  scene.connect(openSocketPair(SOCK_STREAM));
  const bool honest = input.take() % 4 == 0;
  for (int steps = 0; steps < 32 && !input.empty(); steps++) {
    const uint8_t choice = input.take();
    const size_t side = choice % 2;
    Party& party = side == 0 ? scene.client : scene.server;
    switch (choice / 2 % (honest ? 8 : 12)) {
      case 0:
        if (scene.server.expected == nullptr && party.talkers.size() < kMostConnections)
          scene.connect(openSocketPair(SOCK_STREAM));
        break;
      case 1: party.turn(scene.now); break;
      case 2: party.fabric.trim(); break;
      case 3:
      case 4: scene.pass(std::chrono::milliseconds(input.pick({0, 5, 1100}))); break;
      case 5:
      case 6:
      case 7: act(input, party); break;
      case 8: forge(input, copies[side]); break;
      default: scribble(input);
    }
    require(party.budget.bytes <= 2 * kMemoryLimit, "memory stays bounded");
  }
  scene.settle();
  scene.finish();
  if (!honest) return;
  require(scene.holdsNothing(), "an idle link closes");
  for (Party* party : {&scene.client, &scene.server}) {
    require(std::ranges::none_of(party->talkers, &Talker::corrupt), "an honest link carries bytes intact");
    require(party->stack.counters().protocolErrors == 0, "an honest peer is never blamed");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  const fake::InUse inUse;
  // No thread here is the engine's.
  [[maybe_unused]] static const bool hasStarted = startDetachedThread("", [] {});
  play(input);
  require(fake::kernel().held() == 0, "every descriptor and mapping comes back");
  return 0;
}
