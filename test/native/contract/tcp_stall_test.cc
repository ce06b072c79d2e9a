// A standby link whose network stops. Noticing takes three seconds, so there is only one case.
#include <linux/filter.h>

#include <cerrno>
#include <thread>

#include "contract/tcp_raw_peer.h"
#include "fabric/os/socket_option.h"

namespace sdp::contract {
namespace {

void dropAllInput(int socket) {
  sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
  REQUIRE(setOption(socket, SOL_SOCKET, SO_ATTACH_FILTER, sock_fprog{.len = 1, .filter = &drop}));
}

}  // namespace

TCP_CASE("queue pairs time out if TCP gets no answer, but not if the peer merely doesn't read") {
  raw::Client notReading(rig);
  raw::Client unreachable(rig);
  End waiting;
  End stalled;
  notReading.bringUp();
  notReading.establish(2, waiting);
  unreachable.bringUp();
  unreachable.establish(2, stalled);
  // This carries TCP's ACK for the peer's last frame, whose retransmissions would count as answers.
  stalled.pair->probe();
  REQUIRE(unreachable.read(16) == raw::header(raw::kAcknowledge, 0, 2));

  rig.send(waiting, pattern(kMaxBufferSize));
  waiting.pair->flush();
  dropAllInput(unreachable.get());
  rig.send(stalled, "lost");
  stalled.pair->flush();
  constexpr int kTrimIntervalMs = 50;
  for (int waited = 0; !stalled.closed && waited < kPatienceMs; waited += kTrimIntervalMs) {
    std::this_thread::sleep_for(std::chrono::milliseconds(kTrimIntervalMs));
    rig.listening->trim();
    rig.listening->onReadable();
  }

  REQUIRE(stalled.closed);
  CHECK(stalled.closed->error == ETIMEDOUT);
  CHECK(stalled.keptSends() == std::vector<std::string>{"lost"});
  CHECK(unreachable.server.state == LinkState::kUp);
  CHECK_FALSE(waiting.closed);
}

}  // namespace sdp::contract
