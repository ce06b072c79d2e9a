// A peer that has the secret, and breaks the rules of a standby link.
#include <algorithm>
#include <array>
#include <map>

#include "contract/tcp_raw_peer.h"
#include "fabric/tcp/multiplexer.h"
#include "support/random.h"

namespace sdp::contract {
namespace {

void expectOtherLinkWorks(Rig& rig) {
  rig.incoming.requests.clear();
  End client;
  End server;
  rig.connect(client, server);
  rig.send(client, "unharmed");
  rig.drain(client);
  CHECK(server.messages == std::vector<std::string>{"unharmed"});
}

std::string manyRequests(uint64_t count) {
  std::string frames;
  for (uint64_t i = 1; i <= count; i++) frames += raw::header(raw::kRequest, 0, 2 * i);
  return frames;
}

// Most are harmless, or a link would seldom outlive its first.
std::string randomFrame(testing::Random& random) {
  const uint64_t pair = random.pick({2, 4, 6, 8});
  if (random.percent(70))
    return raw::frame(raw::kMessage, pair, pattern(random.below(random.pick({20, 2100}))));
  if (random.percent(60))
    return raw::header(random.pick({raw::kAcknowledge, raw::kClose}), random.pick({1, 1, 1, 2}), pair);
  if (random.percent(50))
    return raw::frame(random.pick({raw::kRequest, raw::kAccept}), random.below(12),
                      pattern(random.below(60)));
  if (random.percent(70))
    return raw::header(random.below(8), random.pick({0U, 3U, kMaxBufferSize, ~0U}), pair);
  return pattern(random.below(40), random.next());
}

}  // namespace

TCP_CASE("a frame that breaks the protocol resets its link, and no other") {
  using namespace raw;
  const std::map<std::string, std::string> breaches{
      {"type 0", header(0, 0, 2)},
      {"an unknown type", header(kClose + 1, 0, 2)},
      {"a known type in the low byte only", header(0x100 + kAcknowledge, 0, 2)},
      {"a request too long", header(kRequest, kMaxRequestData + 1, 4)},
      {"an accept too long", header(kAccept, kMaxReplyData + 1, 4)},
      {"a message too long", header(kMessage, kMaxBufferSize + 1, 2)},
      {"a request with the server's kind of id", header(kRequest, 0, 3)},
      {"a request with an id in use", header(kRequest, 0, 2)},
      {"an accept from the dialler", header(kAccept, 0, 2)},
      {"a reject from the dialler", header(kReject, 0, 2)},
      {"an acknowledgement before the accept", header(kRequest, 0, 4) + header(kAcknowledge, 0, 4)},
      {"an acknowledgement of more than was sent", header(kAcknowledge, 1, 2)},
      {"a close that counts more than was sent", header(kClose, 1, 2)},
  };
  for (const auto& breach : breaches) {
    INFO(breach.first);
    Client client(rig);
    End acceptor;
    client.bringUp();
    client.establish(2, acceptor);
    client.write(breach.second);
    rig.until([&] { return client.server.isOver() && acceptor.closed; });
    CHECK(client.server.state == LinkState::kReset);
    CHECK(client.readToEnd().empty());
    CHECK(client.wasReset());
    expectOtherLinkWorks(rig);
  }
}

TCP_CASE("frames for a queue pair that has gone are dropped") {
  using namespace raw;
  Client client(rig);
  client.bringUp();
  client.establish(2, rig.server);
  client.write(frame(kAccept, 3, "late") + header(kReject, 0, 3) + frame(kMessage, 4, pattern(100000)) +
               header(kAcknowledge, 9, 4) + header(kClose, 9, 4) + frame(kMessage, 2, "after"));
  rig.until([&] { return !rig.server.messages.empty(); });
  CHECK(rig.server.messages == std::vector<std::string>{"after"});
}

TCP_CASE("too many unanswered requests reset a link") {
  rig.listen();
  raw::Client client(rig);
  client.bringUp();
  client.write(manyRequests(tcp::Multiplexer::kMaxUnansweredRequests + 1));
  rig.until([&] { return client.server.isOver(); });
  CHECK(client.server.state == LinkState::kReset);
  CHECK(rig.incoming.requests.size() == tcp::Multiplexer::kMaxUnansweredRequests);
  expectOtherLinkWorks(rig);
}

TCP_CASE("too many unread rejects reset a link") {
  raw::Client client(rig);
  client.bringUp();
  // Enough to fill the kernel's buffers too.
  const std::string requests = manyRequests(tcp::Multiplexer::kMaxFinalFrames);
  for (int i = 0; i < 16; i++) client.write(requests);
  rig.until([&] { return client.server.isOver(); });
  CHECK(client.server.state == LinkState::kReset);
  expectOtherLinkWorks(rig);
}

TCP_CASE("random frames harm nothing but their own link") {
  std::map<LinkState, int> outcomes;
  size_t messages = 0;
  for (uint64_t seed = 1; seed <= 200; seed++) {
    CAPTURE(seed);
    testing::Random random(seed);
    raw::Client client(rig);
    client.bringUp();
    std::array<End, 3> acceptors;
    for (size_t i = 0; i < acceptors.size(); i++) client.establish(2 * (i + 1), acceptors[i]);
    for (End& end : acceptors) {
      rig.send(end, "to be acknowledged");
      end.pair->flush();
    }

    std::string frames;
    for (uint32_t count = random.between(1, 30); count > 0; count--) frames += randomFrame(random);
    const size_t cut = random.below(frames.size());
    client.writeInPieces(frames.substr(0, cut), random.between(100, 5000));
    if (random.percent(50)) acceptors[random.below(acceptors.size())].pair.reset();
    client.writeInPieces(frames.substr(cut), random.between(100, 5000));
    client.shutDown();

    const auto hasEnded = [](const End& end) { return !end.pair || end.closed; };
    rig.until([&] { return client.server.isOver() && std::ranges::all_of(acceptors, hasEnded); });
    outcomes[client.server.state]++;
    for (const End& end : acceptors) messages += end.messages.size();
    rig.incoming.requests.clear();
  }
  CHECK(outcomes[LinkState::kEnded] > 20);
  CHECK(outcomes[LinkState::kReset] > 20);
  CHECK(outcomes.size() == 2);
  CHECK(messages > 500);
  expectOtherLinkWorks(rig);
}

}  // namespace sdp::contract
