#pragma once

#include "sdp/framed/framed_stream.h"
#include "sim/framed/run.h"

namespace sdp::testing::framing {

inline constexpr Tuning kTuning{.ackTimeout = 17, .responderResources = 4, .initiatorDepth = 4};

// Where that host listens for paths.
inline Address addressOf(int host, uint16_t port = 7000) {
  return {.ip = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 10, 0, 0, static_cast<uint8_t>(host + 1)}, .port = port};
}

// Finds its paths as sockets::RdmaStream does, from the claim on. The offer and the keys are left out.
class DiallingStream final : public framed::FramedStream {
 public:
  struct Role {
    int host;
    bool claims;
    uint64_t id;  // the same at both ends, and new after each leave
    Time claimAt;
    Time expiresAt;
  };

  DiallingStream(Run& run, Stack& stack, Fabric& fabric, const Settings& settings, framed::TcpSocket& tcp,
                 Owner& owner, const Role& role)
      : FramedStream(stack, fabric, settings, tcp, owner), run_(run), role_(role) {
    owner_.onWorkDue();
  }

  uint64_t id() const { return role_.id; }
  void onRequest(std::unique_ptr<QueuePair> pair, const framed::Request& request);

  // For the checks.
  bool isFramed() const { return welcomed() && proof_.sendsFrames(); }
  bool hasBegunLeaving() const { return leave_.state() != framed::Leave::State::kJoined; }
  bool hasClaimed() const { return tokens_ > 0; }
  bool hasPath() const { return sender_.path() != nullptr; }
  bool lacksCreditsToRecallLoan() const {
    return hasPath() && sender_.path()->lending() &&
           sender_.path()->connection().info().sendCredits < Credits::kForControl;
  }
  // How many of the bytes that it has taken lie beyond the last that the peer's adapter has acknowledged.
  std::optional<uint64_t> unconfirmed() const {
    if (!hasPath() || sender_.path()->confirmedTo() == 0) return std::nullopt;
    return sender_.offset() - sender_.path()->confirmedTo();
  }

 private:
  Time findPaths(Time now) override;
  framed::Welcome ownWelcome() override { return {}; }
  void onWelcome(const framed::Welcome& /*welcome*/) override {}

  void dial(framed::Request request);
  Time runClaims(Time now);
  void takeAnswer(framed::Path& path);
  Time runPaths(Time now);

  Run& run_;
  Role role_;
  uint8_t tokens_ = 0;
  Time seekAt_ = kNever;
  Time dialsEndAt_ = kNever;
};

}  // namespace sdp::testing::framing
