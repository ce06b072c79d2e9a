#pragma once

#include "sdp/recv_half.h"
#include "sdp/resume/messages.h"
#include "sdp/send_half.h"
#include "sdp/stack.h"

namespace sdp::resume {

class Registry;
class Session;
struct Member;

// The part of a Connection that takes its stream from one queue pair, a path, to the next. The stream goes on
// by byte offset, and all else starts afresh: credits, sequence numbers and the buffers' size. Its Session
// finds the new path.
//
//   Phase     Left by                                        For
//   kOnPath   leavePath()                                    kLeaving
//             the queue pair's close                         kLeft
//   kLeaving  the queue pair's close                         kLeft
//   kLeft     the next round, which frees the queue pair     kPaused
//   kPaused   join()                                         kJoining
//   kJoining  the peer's position                            kOnPath
//             leavePath(), also when no position has come    kLeaving
//             the queue pair's close                         kLeft
//
// In any phase but the first, the stream ends with an error once `resumeTimeout` has passed.
class Resumable {
 public:
  struct Parts {
    Task& task;
    QueuePairEvents& events;
    Channel& channel;
    SendHalf& send;
    RecvHalf& recv;
    const Settings& settings;
  };

  // Makes the ticket, and then waits for the client's Contact, which is its first message unless it declines.
  // Null if this end can't do its part.
  static std::unique_ptr<Resumable> forServer(Registry& registry, const Parts& parts, const Tuning& tuning);
  Resumable(Registry& registry, const Parts& parts, Role role, const Tuning& tuning, Ticket ticket);
  Resumable(const Resumable&) = delete;
  Resumable& operator=(const Resumable&) = delete;
  ~Resumable() { stop(); }

  // For the connection.

  const Ticket& ticket() const { return ticket_; }
  // The client's, as it commits.
  void start();
  // Once the connection has gone. Not from inside a fabric's event.
  void stop();
  bool started() const { return session_ != nullptr; }
  // Between paths. Nothing may be sent, and there may be no queue pair.
  bool displaced() const { return phase_ != Phase::kOnPath; }
  void sendContactIfDue() {
    if (contactDue_) sendContact();
  }
  // Returns the rule that the peer broke, or null.
  const char* onContact(Bytes body);
  // Then the next message must go to onPosition(), whose failure ends the stream.
  bool awaitsPosition() const { return awaitsPosition_; }
  Failure onPosition(Bytes message);
  void onPathClosed(const Failure& failure);
  void onKeepAliveDue(Time now);
  // Each round. A failure ends the stream.
  Failure run(Time now);
  Time deadline() const;
  uint32_t moves() const { return moves_; }

  // For the session and the registry.

  Role role() const { return role_; }
  const Tuning& tuning() const { return tuning_; }
  Session* session() const { return session_; }
  Member& member() const { return *member_; }
  void onSessionGone() { session_ = nullptr; }
  // Displaced, with no queue pair, and so ready for join().
  bool paused() const { return phase_ == Phase::kPaused && !fatal_; }
  uint32_t pathNumber() const { return pathNumber_; }
  // Whether the pause began with a disconnect, which is also what a peer's death looks like.
  bool wasDisconnected() const { return failure_.error == ECONNRESET; }
  uint32_t nextPathNumber() { return ++highestNumber_; }
  // False for one that has been seen or passed.
  bool admitPathNumber(uint32_t number);
  // paused() follows, once every message that arrived has been taken in.
  void leavePath();
  // The same, in its next round, and so safe inside a fabric's event.
  void onPeerLostPath();
  // The server has the client's first message, and the client has yet to send it.
  struct NewPath {
    std::unique_ptr<QueuePair> pair;
    uint32_t number = 0;
    Position peer{};
    uint32_t peerPosted = 0;
  };
  // False if that path is no good.
  bool join(NewPath path);
  void fail(Failure failure);

 private:
  enum class Phase : uint8_t {
    kOnPath,
    kLeaving,  // waits for the old queue pair's last event
    kLeft,     // has had it, and frees the queue pair in its next round
    kPaused,
    kJoining,  // the client has sent its position, and waits for the server's
  };

  void enter(Session& session);
  void sendContact();
  bool sendPosition();
  bool onlyProbeCanHaveFailed(const Failure& failure) const;
  void pause(Time now);
  void dropPath();
  Failure resumeAt(const Position& peer);
  uint64_t progress() const { return parts_.send.confirmed() + parts_.recv.received(); }

  Registry& registry_;
  const Parts parts_;
  const Role role_;
  const Tuning tuning_;
  Ticket ticket_;
  Session* session_ = nullptr;
  Member* member_ = nullptr;
  std::shared_ptr<void> addressClaim_;
  Failure failure_;         // of the path whose loss began this pause
  Failure fatal_;           // ends the stream in its next round
  Timeout pauseLimit_;      // resumeTimeout
  Timeout lastPauseLimit_;  // as the last pause left it
  Timeout joining_;
  Time probedAt_ = kNever;         // on this path
  Time keepAliveEndsAt_ = kNever;  // in this pause
  std::optional<uint64_t> progressAtResume_;
  uint32_t pathNumber_ = 0;
  uint32_t highestNumber_ = 0;
  uint32_t moves_ = 0;
  Phase phase_ = Phase::kOnPath;
  bool registered_ = false;
  bool contactDue_ = false;
  bool peerLostPath_ = false;
  bool awaitsPosition_ = false;
  bool resumedInVain_ = false;  // the last resume found the stream where the one before had left it
};

}  // namespace sdp::resume
