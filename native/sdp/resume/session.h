#pragma once

#include <list>

#include "sdp/resume/attempt.h"
#include "sdp/resume/routes.h"

namespace sdp::resume {

// A stream's place in its session.
struct Member {
  Resumable& stream;
  std::list<Member>::iterator place{};
  std::list<Attempt> attempts{};
  Time pausedAt = kNever;
  Time nextTry{};
  bool active = false;
};

// All the directly dialled streams that one process has with one other, which share its fate: it finds them
// new paths, and tells a failed path from a dead peer.
//
// Only the client makes paths. The server makes the same requests, by the same rules, but only to have the
// client do so.
class Session final : public Task {
 public:
  // `local` and `peer` are the addresses of its first stream.
  Session(Stack& stack, Registry& registry, Role role, const Address& local, const Address& peer,
          const Secret& secret);
  ~Session() override;

  // Known only to its two ends, so that no other process of the client's host can enter it and change its
  // routes.
  const Secret& secret() const { return secret_; }
  Contact ownContact() const;
  void onContact(const Contact& contact);

  Member& add(Resumable& stream);
  void remove(Member& member);
  // Its stream has paused, or joined a path.
  void onChange(Member& member);
  // The server's end of a request that is signed and new. Safe inside the listener's event.
  void accept(Member& member, std::unique_ptr<QueuePair> pair, const Request& request);

 private:
  void run(Time now) override;
  void takeOutcomes(Member& member, Time now);
  void record(const Attempt& attempt, Route::State news, Time now);
  void notePauses(Time now);
  bool peerIsGone(const Member& member) const;
  void seekPaths(Time now);
  void probe(Member& member, Request::Kind kind, Time interval, Time now);
  void request(Member& member, Request::Kind kind, const Route& route, Time limit);
  size_t requestsUnderWay() const;
  void settle();

  Registry& registry_;
  const Role role_;
  const Address local_;
  const Secret secret_;
  uint64_t peerProcess_ = 0;
  Routes routes_;
  std::list<Member> settled_;  // with nothing under way
  std::list<Member> active_;
  Timeout linger_;
  Time outageSince_ = kNever;  // while any stream is paused
};

}  // namespace sdp::resume
