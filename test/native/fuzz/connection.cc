// A connection fed any sequence of messages, while its program does anything that it may.
#include "fuzz/act.h"
#include "fuzz/hostile_scene.h"
#include "fuzz/input.h"

using namespace sdp;
using namespace sdp::testing;

namespace {

// Small, so that short inputs reach every limit.
constexpr Settings kSettings{.recvWindow = 4096,
                             .rcvbufScale = 4,
                             .maxRecvSize = 4096,
                             .zeroCopyThreshold = 6000,
                             .sendBuffer = 8192,
                             .readSize = 1024};
// The ring, what it and the window let in, and the send queue, with the slack of their heap blocks.
constexpr uint64_t kMostMemory = 256 << 10;
// Messages in all of an input's floods: enough to pass kMostMemory, were each to keep its buffer.
constexpr int kMostFlood = 150;

uint32_t anySize(Input& input) { return input.flag() ? input.take<uint32_t>() : input.take<uint16_t>(); }

void sendMessage(Input& input, RawPeer& peer, const RemoteRange& exposed, bool honestHeader) {
  const Mid mid = input.pick({Mid::kData, Mid::kDisConn, Mid::kAbortConn, Mid::kSendSm, Mid::kRdmaRdCompl,
                              Mid::kSrcAvailCancel, Mid::kChRcvBuf, Mid::kChRcvBufAck, Mid::kSrcAvail,
                              Mid::kRcvBufOffer});
  const size_t payload = mid == Mid::kData || mid == Mid::kSrcAvail ? input.take<uint16_t>() % 4200 : 0;
  const Extension extension{payloadOffset(mid) > kHeaderSize ? anySize(input) : 0, exposed};
  const MutableBytes message = peer.encodeInPlace(peer.header(mid, payload), extension, payload);
  if (!honestHeader) {
    std::byte& target = message[input.take() % std::min<size_t>(message.size(), kSrcAvailSize)];
    target ^= input.take<std::byte>();
  }
  peer.send(message);
}

// It takes no notice of the credits kept for control.
void flood(Input& input, RawPeer& peer, HostileScene& scene, int& left) {
  int count = std::min(left, input.pick({2, 4, 8, 16, 32, kMostFlood}));
  left -= count;
  for (const size_t payload = input.pick({0, 1, 2048}); count > 0 && !peer.closed; count--) {
    peer.sendData(payload);
    scene.settle();
  }
}

void act(Input& input, Program& program) {
  actAsProgram(input, program, [&] {
    program.writeSize = input.pick<size_t>({100, 2048, 5000, 20'000});
    if (!program.ended) program.write(input.take<uint16_t>());
  });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  RawPeer peer({input.pick<uint16_t>({4, 7, 16}), 4112, static_cast<uint8_t>(input.take() & kAllFeatures)});
  HostileScene scene(peer, input.flag(), kSettings);
  const RemoteRange exposed = *peer.pair->rdma()->expose(pattern(0, 1 << 16));

  int floodLeft = kMostFlood;
  for (int steps = 0; steps < 300 && !input.empty() && !scene.over(); steps++) {
    switch (input.take() % 12) {
      case 0: sendMessage(input, peer, exposed, false); break;
      case 1: peer.send(input.bytes(input.take() % 40)); break;
      case 2: peer.keepPosted = input.take() % 17; break;
      case 3: scene.pass(std::chrono::milliseconds(input.pick({1, 300, 1100, 70'000}))); break;
      case 4:
      case 5:
        if (Program* program = scene.program()) act(input, *program);
        break;
      case 6: flood(input, peer, scene, floodLeft); break;
      case 7: sendMessage(input, peer, exposed, true); continue;
      default: sendMessage(input, peer, exposed, true);
    }
    scene.settle();
    require(scene.clientBudget.bytes + scene.serverBudget.bytes <= kMostMemory, "memory stays bounded");
  }
  return 0;
}
