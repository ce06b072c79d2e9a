// Any bytes as a Hello to a listener, or as a HelloAck to a dialler.
#include "fuzz/hostile_scene.h"
#include "fuzz/input.h"

using namespace sdp;
using namespace sdp::testing;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  const bool coreListens = input.flag();
  const bool commits = input.flag();
  const size_t room = coreListens ? kMaxRequestData : kMaxReplyData;
  const Bytes bytes = input.bytes(room);
  const auto decode = coreListens ? decodeHello : decodeHelloAck;

  if (const std::optional<Hello> hello = decode(bytes)) {
    const Hello again =
        *(coreListens ? decode(encodeShortHello(*hello, {})) : decode(encodeHelloAck(*hello)));
    require(again.bufs == hello->bufs && again.bufferSize == hello->bufferSize &&
                again.features == hello->features,
            "what decodes survives a round trip");
  }

  RawPeer peer;
  peer.privateData.emplace(bytes.begin(), bytes.end()).resize(room);
  const std::optional<Hello> hello = decode(*peer.privateData);
  HostileScene scene(peer, coreListens, {.zeroCopyThreshold = 8192});
  require(hello || scene.program() == nullptr, "a program never sees a peer that is not SDP");
  require(hello || peer.closed, "such a peer is turned away at once");
  if (commits) peer.sendData(1);
  scene.pass(Loops::kAcceptTimeout);
  require(scene.program() != nullptr || scene.holdsNothing(), "a handshake left unfinished is dropped");
  if (Program* program = scene.program()) program->write(20'000);
  return 0;
}
