// What a fabric does for a stream that moves to another queue pair.
#include <algorithm>
#include <cerrno>

#include "contract/rig.h"

namespace sdp::contract {

ADDRESS_CONTRACT("sends can be kept, except on iWARP") {
  rig.connect();
  CHECK(rig.client.pair->rdma()->keepSends() == !rig.iwarp);
}

RESUME_CONTRACT("each send is raised at the peer or still kept, whether flushed or not") {
  rig.connectKeepingSends(60);
  std::vector<std::string> sent;
  for (uint32_t i = 0; i < 50; i++) {
    rig.send(rig.client, sent.emplace_back(pattern(i % 3 == 0 ? 2000 : 20 + i, i)));
    if (i < 45) rig.client.pair->flush();
    if (i == 30) rig.until([&] { return rig.server.messages.size() == sent.size(); });
  }
  rig.server.pair->disconnect();
  CHECK(rig.server.pair->beginSend(16, 16).empty());
  rig.until([&] { return rig.client.closed && rig.server.closed; });
  CHECK(rig.client.closed->error == ECONNRESET);
  CHECK(rig.server.closed->error == ECONNRESET);
  const auto kept = rig.client.keptSends();
  const auto& raised = rig.server.messages;
  REQUIRE(kept.size() >= 5);
  REQUIRE(kept.size() < sent.size());
  CHECK(raised.size() + kept.size() >= sent.size());
  CHECK(std::equal(raised.begin(), raised.end(), sent.begin()));
  CHECK(std::equal(kept.rbegin(), kept.rend(), sent.rbegin()));
}

RESUME_CONTRACT("an end that disconnects keeps only what was not drained, and its peer sees a reset") {
  rig.connectKeepingSends();
  rig.send(rig.client, "drained");
  rig.drain(rig.client);
  rig.send(rig.client, "held back");
  rig.client.pair->disconnect();
  CHECK_FALSE(rig.client.closed);
  rig.until([&] { return rig.client.closed && rig.server.closed; });
  CHECK(rig.client.keptSends() == std::vector<std::string>{"held back"});
  CHECK(rig.server.messages == std::vector<std::string>{"drained"});
  CHECK(rig.server.keptSends().empty());
  CHECK(rig.server.closed->cause == Cause::kBroken);
  CHECK(rig.server.closed->error == ECONNRESET);
}

RESUME_CONTRACT("a queue pair's events can be handed to another") {
  rig.connect();
  End next;
  next.reply = "";
  next.pair = std::move(rig.server.pair);
  next.pair->setEvents(next);
  rig.send(rig.client, "to the new handler");
  rig.client.pair->flush();
  rig.until([&] { return !next.messages.empty(); });
  rig.client.pair.reset();
  rig.until([&] { return next.closed.has_value(); });
  CHECK(rig.server.messages.empty());
  CHECK_FALSE(rig.server.closed);
}

RESUME_CONTRACT("a listener for resuming can say that it has no such stream") {
  rig.listenForResume();
  rig.dial(rig.client, rig.dialOptions.peer);
  REQUIRE_FALSE(rig.client.closed);
  rig.client.pair->connect(bytesOf(pattern(32)));
  rig.takeRequest(rig.server);
  rig.server.pair->reject(Cause::kNoStream);
  rig.until([&] { return rig.client.closed.has_value(); });
  CHECK(rig.client.closed->cause == Cause::kNoStream);
}

}  // namespace sdp::contract
