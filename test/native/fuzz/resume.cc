// The resume handshake, while paths fail. A stranger forges and replays, and one stream's true peer lies.
// Another stream, the bystander, must come through whole.
#include "fuzz/act.h"
#include "fuzz/liar.h"
#include "fuzz/stranger.h"

using namespace sdp;
using namespace sdp::testing;
using namespace std::chrono_literals;

namespace {

// For each of the three ends: as in connection.cc, and what it keeps until the peer has confirmed it.
constexpr uint64_t kMostMemory = 3 * (256 << 10);

void listenIn(ResumeScene& scene, Stranger& stranger) {
  scene.rdma.requestTap = [&](const QueuePair& sender, Bytes request) {
    // The liar's would be as good as its secret.
    if (!sender.localAddress().sameHost(kLiarHost)) stranger.overhearRequest(sender, request);
  };
  scene.rdma.tap = [&](const QueuePair& sender, Bytes message) {
    if (message.size() < kHeaderSize || sender.localAddress().sameHost(kLiarHost)) return;
    if (decodeHeader(message).mid == Mid::kResume) stranger.overhearResume(message);
  };
}

void failPath(Input& input, ResumeScene& scene) {
  const Address host = input.pick({kServerHost, kClientHost, kServerSpare, kLiarHost});
  const auto isAtHost = [&](const Address& local, const Address&) { return local.sameHost(host); };
  switch (input.take() % 5) {
    case 0: return scene.rdma.breakPairs(isAtHost, ETIMEDOUT);
    case 1: return scene.rdma.breakPairs(isAtHost, ECONNRESET);
    case 2: return scene.cut(host);
    case 3: return scene.loseServerRdma();
    default: return scene.mend();
  }
}

void write(Input& input, Program& program) {
  if (!program.ended) program.write(input.pick({1, 3000, 7000, 20'000}));
}

void actAsBystander(Input& input, ResumeScene& scene) {
  Program& program = input.flag() ? scene.clients[0] : scene.server.programs[0];
  switch (input.take() % 8) {
    case 1: program.paused = true; break;
    case 2: program.resume(); break;
    case 3: program.end(); break;
    default: write(input, program);
  }
}

void requireBystanderWhole(ResumeScene& scene, bool mayHaveFailed) {
  Program& client = scene.clients[0];
  Program& accepted = scene.server.programs[0];
  for (Program* program : {&client, &accepted}) {
    program->resume();
    if (!program->ended) program->write(1);
    program->end();
  }
  const bool whole = scene.eventually(ResumeScene::kResumeTimeout, [&] {
    return client.read == accepted.wanted && accepted.read == client.wanted && client->peerEnded() &&
           accepted->peerEnded();
  });
  require(!client.corrupt && !accepted.corrupt, "the bystander reads only what was written");
  require(whole || mayHaveFailed, "the bystander's bytes all arrive, and then its end");
}

void requireVictimReleased(ResumeScene& scene, Liar& liar) {
  liar.leave();
  Program* victim = liar.victim();
  if (victim == nullptr) return;
  victim->connection->setKeepAlive(1s);
  require(scene.eventually(2 * ResumeScene::kResumeTimeout, [&] { return victim->closed(); }),
          "a stream whose peer has gone does not wait for ever");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input(data, size);
  ResumeScene scene;
  Stranger stranger(scene, input.flag());
  const bool liarIsClient = input.flag();
  Liar liar(scene, liarIsClient ? resume::Role::kClient : resume::Role::kServer);
  scene.connectBystander();
  listenIn(scene, stranger);
  liar.connect(input);

  for (int steps = 0; steps < 60 && !input.empty(); steps++) {
    const uint8_t step = input.take();
    switch (step % 16) {
      case 0:
      case 1: failPath(input, scene); break;
      case 2:
      case 3: scene.passWithoutTimeout(input.pick<Time>({30ms, 120ms, 300ms, 800ms, 2100ms, 6500ms})); break;
      case 4: actAsBystander(input, scene); break;
      case 5:
        if (Program* victim = liar.victim()) actAsProgram(input, *victim, [&] { write(input, *victim); });
        break;
      case 6: input.flag() ? scene.turnClient() : scene.turnServer(); continue;
      case 7:
      case 8:
      case 9:
      case 10: stranger.act(input); break;
      default: liar.act(input);
    }
    // Otherwise the next step comes in the middle of what this one began.
    if (step < 192) scene.settle();
    stranger.requireKeptOut();
    require(scene.clientBudget.bytes + scene.serverBudget.bytes <= kMostMemory, "memory stays bounded");
  }

  scene.settle();
  scene.mend();
  requireVictimReleased(scene, liar);
  requireBystanderWhole(scene, stranger.spokeForPeer());
  stranger.requireKeptOut();
  require(scene.server.programs.size() <= (liarIsClient ? 2 : 1),
          "the server's program sees no resuming connection");
  scene.rdma.tap = scene.rdma.requestTap = nullptr;
  return 0;
}
