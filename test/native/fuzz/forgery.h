#pragma once

#include <sys/mman.h>

#include "fabric/os/unix_socket.h"
#include "fabric/shm/control.h"
#include "fabric/shm/layout.h"
#include "fabric/shm/segment.h"
#include "fuzz/input.h"
#include "sdp/hello.h"
#include "sdp/settings.h"

namespace sdp::testing {

// Enough to reuse slots. More would only repeat the costliest steps.
inline constexpr size_t kMostConnections = 4;

// A control message that is mostly well formed. `known` is a value that the forger has heard.
inline std::vector<std::byte> forgeMessage(Input& input, uint64_t known) {
  using namespace shm;
  const auto anyId = [&] {
    return static_cast<uint32_t>(input.take() % 3 * Layout{}.slotCount() + input.take() % kMostConnections);
  };
  ControlMessage message{.type = ControlMessage::Type(input.take() % 13),
                         .cause = Cause(input.take() % 32),
                         .from = anyId(),
                         .to = anyId(),
                         .value = input.pick<uint64_t>({known, 0, 4096, kMinSegmentSize, UINT64_MAX})};
  // There it is a scale, which is mostly 0.
  if (message.type == ControlMessage::Type::kLink)
    message.to -= std::min(message.to, 2 * Layout{}.slotCount());
  const Hello hello{kSmallBufferCount, kSmallBufferSize, kAllFeatures};
  input.flag() ? message.setData(encodeHelloAck(hello)) : message.setData(encodeShortHello(hello, {}));
  const Bytes plain = std::as_bytes(std::span(&message, 1));
  std::vector<std::byte> bytes(plain.begin(), plain.end());
  if (message.type == ControlMessage::Type::kHandBack)
    bytes.resize(bytes.size() + input.pick({0, 1, 40'000}));
  input.garble(bytes, 255);
  return bytes;
}

// Sound or not.
inline Descriptor forgeSegment(Input& input) {
  Descriptor file;
  if (input.take() % 4 == 1) return Descriptor(memfd_create("unsealed", MFD_CLOEXEC));
  shm::Segment().create(
      input.pick<size_t>({shm::kMinSegmentSize, 4096, shm::Layout{.scale = 1}.segmentSize()}), file);
  return file;
}

}  // namespace sdp::testing
