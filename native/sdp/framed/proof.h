#pragma once

#include "sdp/framed/receiver.h"

namespace sdp::framed {

// How each end shows that it holds the TCP connection, and where that becomes framed.
//
//   The offering end                        The claiming end
//                             <--  RDMA     a claim, signed with the port's key, that names a token
//   the token, as an urgent byte   TCP  -->
//                             <--  TCP      a mark, and from there on frames, of which the first is a Welcome
//   a mark, and a Welcome          TCP  -->
//
// Anyone can cause a claim, but only the holder can send on the connection, and no payload that a program
// relays for others can be an urgent byte. A claim that is never proved so withholds and removes nothing. An
// urgent byte that comes too late for the claiming process is skipped by the kernel, and no later holder
// reads it.
class Proof {
 public:
  enum class Step : uint8_t {
    kIdle,
    kTokenDue,      // the offering end
    kAwaitsToken,   // the claiming end
    kReachesToken,  // it has come, and the bytes ahead of it are being read
    kExchanging,    // the marks
    kDone,
  };

  Proof(Context& context, Receiver& receiver, std::list<Path>& paths)
      : context_(context), receiver_(receiver), paths_(paths) {}

  Step step() const { return step_; }
  // Whether the peer may now send frames, or expect them. Until then either end can simply give up.
  bool committed() const { return step_ >= Step::kReachesToken; }
  bool sendsFrames() const { return sendsFrames_; }
  // The token of the claim that has been proved.
  std::optional<std::byte> token() const { return token_; }

  // The offering end, once it has checked a claim's signature.
  void sendToken(std::byte token);
  // The claiming end, for the tokens of all its paths, until giveUp().
  void expectTokens();
  void giveUp();

  // Says whether a mark has come that no read may pass before run().
  bool markArrived();
  // An urgent pointer reaches only 64 KiB, so the program's writes wait for a moment while TCP drains.
  bool holdsWrites() const { return urgentDue() && waits_ < kMostWaits; }
  // Takes every step that is possible now, and returns when to look again. Once it makes sendsFrames() true,
  // the Welcome must follow.
  Time run(Time now);

 private:
  static constexpr uint32_t kMostWaits = 20;

  bool urgentDue() const { return step_ == Step::kTokenDue || markDue_; }
  bool trySend(std::byte byte);

  Context& context_;
  Receiver& receiver_;
  std::list<Path>& paths_;
  std::optional<std::byte> token_;
  Step step_ = Step::kIdle;
  Time retryAt_ = kNever;
  uint32_t waits_ = 0;
  bool markDue_ = false;
  bool gotMark_ = false;
  bool sendsFrames_ = false;
};

// Programs that send urgent bytes of their own, such as Telnet's and Oracle's, use none of these.
inline constexpr uint8_t kFirstToken = 0xb0;
inline constexpr uint8_t kTokenCount = 0x40;

}  // namespace sdp::framed
