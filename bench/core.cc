// The protocol core alone: both ends of a connection on one thread, over the tests' in-memory fabric.
// Each 64-byte write is one SDP message, which the other end receives, reads and checks. Prints JSON.
//
//   test/native/run bench
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "support/scene.h"

using namespace sdp;
using namespace sdp::testing;

namespace {

constexpr size_t kSize = 64;
constexpr uint64_t kMessages = 5'000'000;
constexpr size_t kRounds = 9;

// Millions of messages a second.
double measure(Scene& scene, Program& writer, const Program& reader) {
  const MessageCounts& received = scene.serverStack.counters().received;
  const uint64_t before = received[Mid::kData];
  const auto start = std::chrono::steady_clock::now();
  for (uint64_t sent = 0; sent < kMessages;) {
    // A write that had to queue would share a message with the next.
    for (; sent < kMessages && writer->sendHalf().writable(); sent++) {
      writer.written += writer->write(pattern(writer.written, kSize));
    }
    scene.turnServer();
    scene.turnClient();
  }
  scene.settle();
  const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
  require(received[Mid::kData] - before == kMessages, "each write was one message");
  require(reader.read == writer.written && !reader.corrupt, "all of them arrived intact");
  return kMessages / elapsed.count();
}

void report(const char* name, bool grown) {
  Scene scene;
  scene.listen();
  Program& writer = scene.dial();
  scene.settle();
  if (grown) writer.write(8 << 20);
  scene.settle();
  require((writer->info().sendSize > kSmallPayload) == grown, "the ring is as the name says");

  const uint64_t updatesBefore = scene.serverStack.counters().sent.creditUpdates;
  std::array<double, kRounds> rates{};
  for (double& rate : rates) rate = measure(scene, writer, scene.server.programs[0]);
  std::ranges::sort(rates);
  const uint64_t updates = scene.serverStack.counters().sent.creditUpdates - updatesBefore;
  require(scene.network.violations().empty(), "the fabric's rules were kept");
  std::printf(R"(  "%s": { "receiveBuffers": %u, "millionMessagesPerSecond": )"
              R"({ "median": %.2f, "min": %.2f, "max": %.2f }, "creditUpdatesPerMessage": %.3f })",
              name, scene.server.programs[0]->info().recvCredits, rates[kRounds / 2], rates.front(),
              rates.back(), static_cast<double>(updates) / (kRounds * kMessages));
}

}  // namespace

int main() {
  std::printf("{\n  \"messageBytes\": %zu,\n", kSize);
  report("new", false);
  std::printf(",\n");
  report("grown", true);
  std::printf("\n}\n");
}
