// A shm link between two shipping stacks, while anything at all is written to its memory and its socket.
// Each end is thus the other's hostile peer.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "fabric/shm/region.h"
#include "fabric/shm/rendezvous.h"
#include "fuzz/act.h"
#include "fuzz/input.h"
#include "fuzz/shm_scene.h"
#include "fuzz/system_calls.h"

using namespace sdp;
using namespace sdp::shm;
using namespace sdp::testing;

namespace {

constexpr Settings kSettings{.recvWindow = 4096, .rcvbufScale = 4, .maxRecvSize = 8192, .sendBuffer = 8192};
constexpr uint64_t kMemoryLimit = 1 << 20;
// Enough to overflow the backlog and to reuse slots. More would only repeat the costliest steps.
constexpr size_t kMostDials = 6;
constexpr int kMostImpostors = 2;

// Mostly where something is kept, since the file is 8 GiB of holes.
uint64_t anyOffset(Input& input) {
  const uint64_t slot = input.take() % 4 * kSlotSize;
  const Side side = input.flag() ? Side::kClient : Side::kServer;
  const uint64_t half = kSlotSize + slot + indexOf(side) * sizeof(Half);
  switch (input.take() % 6) {
    case 0: return indexOf(side) * sizeof(LinkHeader::Head);
    case 1: return half + input.pick({0, 4, 8, 9, 12, 16, 64, 128, 132});
    case 2: return half + offsetof(Half, buffers) + input.take() % 128 * 4;
    case 3: return half + offsetof(Half, handshake) + input.take() % 96;
    case 4: {
      const uint64_t buffer = input.take() % 32 * uint64_t{kBufferPrefix + kHeaderSize + kSmallPayload};
      return poolStart(side) + buffer + input.take() % 80;
    }
    default: return input.take<uint64_t>() % (kRegionSize - 8);
  }
}

void scribble(Input& input, int memory) {
  const auto offset = static_cast<off_t>(anyOffset(input));
  uint32_t word = 0;
  if (pread(memory, &word, sizeof word, offset) < 0) return;
  word = input.flag() ? word + input.take<int8_t>() : input.take<uint32_t>();
  require(pwrite(memory, &word, sizeof word, offset) > 0, "the memory can be written");
}

// Scribbles are mostly noticed only when a slot is in the mailbox.
void announce(Input& input, int memory) {
  const uint32_t slot = 1 + input.take() % 4;
  const off_t offset = input.flag() ? sizeof(LinkHeader::Head) : 0;
  require(memory < 0 || pwrite(memory, &slot, sizeof slot, offset) > 0, "the memory can be written");
}

// A client that brings the wrong greeting, or the wrong file.
void connectAsImpostor(Input& input, Loops& loops) {
  const SystemCalls before = systemCalls;
  const Descriptor socket = openUnixSocket();
  if (connectTo(socket, listenerName({.local = loops.address})) != 0) return;
  const Descriptor memory(memfd_create("fuzz", MFD_ALLOW_SEALING));
  require(ftruncate(memory.get(), input.pick<off_t>({kRegionSize, 0, kSegmentSize})) == 0, "ftruncate");
  fcntl(memory.get(), F_ADD_SEALS, input.take() % 32);
  if (input.flag()) loops.settle();
  if (input.flag()) {
    const Bytes bytes = input.bytes(input.take() % 12);
    send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
  sendGreeting(socket, input.flag() ? socket.get() : memory.get());
  loops.settle();
  // Had an unsealed file been taken, this would turn the server's next look into SIGBUS.
  if (ftruncate(memory.get(), 0) == 0) loops.settle();
  systemCalls.memory = before.memory;
  systemCalls.clientSocket = before.clientSocket;
}

void act(Input& input, Loops& loops) {
  std::deque<Program>& programs = input.flag() ? loops.clients : loops.server.programs;
  if (programs.empty()) return;
  Program& program = programs[input.take() % programs.size()];
  if (program.connection == nullptr) return;
  actAsProgram(input, program, [&] {
    if (!program.ended) program.write(input.pick({1, 3000, 80'000}));
  });
}

void play(Input& input, Fabric& client, Fabric& server) {
  Loops loops(client, server, ownAddress());
  loops.serverBudget.memoryLimit = kMemoryLimit;
  require(!loops.listen(kSettings, 2), "the server listens");
  const auto dial = [&] {
    if (loops.clients.size() == kMostDials) return;
    loops.dial({.settings = kSettings, .attemptTimeout = std::chrono::milliseconds(20), .retries = 1});
  };
  dial();
  const bool honest = input.take() % 4 == 0;
  for (int steps = 0, impostors = 0; steps < 100 && !input.empty(); steps++) {
    const int socket = steps % 2 == 0 ? systemCalls.clientSocket : systemCalls.serverSocket;
    switch (input.take() % (honest ? 10 : 16)) {
      case 0: dial(); break;
      case 1: loops.turnClient(); break;
      case 2: loops.turnServer(); break;
      case 3:
      case 4: loops.settle(); break;
      case 5: loops.pass(std::chrono::milliseconds(input.pick({5, 1100, 5000}))); break;
      case 6:
      case 7: act(input, loops); break;
      case 8: (input.flag() ? client : server).arm(); break;
      case 9: (input.flag() ? client : server).trim(); break;
      case 10:
        if (const Bytes bytes = input.bytes(input.take() % 8); !bytes.empty()) {
          send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
        } else {
          shutdown(socket, input.pick<int>({SHUT_RD, SHUT_WR, SHUT_RDWR}));
        }
        break;
      case 11:
        if (impostors++ < kMostImpostors) connectAsImpostor(input, loops);
        break;
      case 12: announce(input, systemCalls.memory); break;
      default: scribble(input, systemCalls.memory);
    }
    require(loops.serverBudget.bytes <= 2 * kMemoryLimit, "memory stays bounded");
  }
  loops.finish();
  require(loops.holdsNothing(), "all memory and slots come back");
  for (const auto* programs : {&loops.clients, &loops.server.programs}) {
    require(!honest || std::ranges::none_of(*programs, &Program::corrupt),
            "an honest link carries bytes intact");
  }
  const uint64_t blamed =
      loops.clientStack.counters().protocolErrors + loops.serverStack.counters().protocolErrors;
  require(!honest || blamed == 0, "an honest peer is never blamed");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  systemCalls = {};
  play(input, *openFabric().value, *openFabric().value);
  require(systemCalls.holdsNothing(), "every descriptor and mapping comes back");
  return 0;
}
