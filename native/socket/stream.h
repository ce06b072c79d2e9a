#pragma once

#include "sdp/join/joined_stream.h"
#include "socket/offer.h"
#include "socket/os_socket.h"
#include "socket/relay.h"

namespace sdp::sockets {

// One of the program's sockets, for as long as its bytes may take SDP. It needs the process's lock.
//
//   State       It has                     And goes on to
//   kMeeting    an Offer or a Claim        kJoining, or the end
//   kJoining    a JoinedStream             kJoined, or the end
//   kJoined     the same                   kLeft, when either end passes its descriptor on
//   kLeft       the same                   kMeeting, if the peer's socket has a single new holder; or the end
//   kRelaying   that and a Relay           the end. The program's descriptor is now a substitute.
//   kLingering  that, with bytes to resend the end. The program has closed it.
//
// stream.cc has the program's calls and the states, and stream_start.cc the ways to begin.
class Stream final : public Task, private Holder, private join::JoinedStream::Owner, private Poller::Watcher {
 public:
  enum class Event : uint8_t { kJoined, kDeclined, kLeft, kResized };
  // kPassed is by SCM_RIGHTS, after which the sender usually closes its descriptor.
  enum class Sharing : uint8_t { kPassed, kOther };
  using Readiness = join::JoinedStream::Readiness;

  // None of these may call the stream.
  class Owner {
   public:
    virtual void onEvent(Event event, const Failure& why) = 0;
    virtual void onReadinessChanged() = 0;
    // Put this in the place of the program's descriptor.
    virtual bool substitute(const Descriptor& substitute) = 0;
    // leave() has finished, and the descriptor may go anywhere.
    virtual void onLeft() = 0;
    // The last call. The descriptor is now a plain one, or closed.
    virtual void onFinished() = 0;

   protected:
    ~Owner() = default;
  };

  Stream(Stack& stack, Process& process, int fd, std::shared_ptr<const Profile> profile, Owner& owner)
      : Task(stack), process_(process), profile_(std::move(profile)), owner_(&owner), kernel_(fd) {}

  // One of these three comes first. If it fails, the stream has finished.
  // Before connect(2). `worthWaiting` says whether the program should wait a moment for the answer.
  Failure offer(const Place& destination, bool needsSdp, bool& worthWaiting);
  // For an accepted socket.
  Failure answer();
  // For a connected socket that has come straight from the process `sender`.
  Failure adopt(pid_t sender);

  // The program's calls, with the results of recv(2), send(2) and shutdown(2).
  int64_t read(MutableBytes out) { return diverts() ? joined_->read(out) : kernel_.receive(out); }
  int64_t write(Gather& bytes) { return diverts() ? joined_->write(bytes) : kernel_.send(bytes); }
  int shutDown() { return diverts() ? joined_->shutDown() : kernel_.shutDown(); }
  Readiness readiness() { return diverts() ? joined_->readiness() : Readiness{}; }
  size_t unread() { return kernel_.unread() + (joined_ ? joined_->divertedUnread() : 0); }
  // Comes right before the descriptor is closed.
  void close();
  // The descriptor is going where the hooks can't follow. Wait for onLeft().
  void leave(Sharing sharing);
  bool isLeaving() const { return leaveDeadline_ != kNever; }
  // sendmsg(2) has passed it on.
  void onPassed();

  // Null unless it is on SDP.
  const join::JoinedStream* joined() const { return state_ == State::kJoined ? &*joined_ : nullptr; }

 private:
  enum class State : uint8_t { kMeeting, kJoining, kJoined, kLeft, kRelaying, kLingering, kFinished };

  bool diverts() const { return joined_ && !(state_ == State::kLeft && joined_->allInKernel()); }

  Failure findCounterpart(std::optional<Endpoints>& endpoints, Counterpart& counterpart);
  Failure startOffer(Offer::Terms terms);
  Failure startClaim(const Counterpart& counterpart, const std::string& name);
  Failure meetAgain(const Endpoints& endpoints, const Counterpart& counterpart);
  Failure rejoin();
  Failure started(Failure failure);

  int socket() const override { return kernel_.descriptor(); }
  const Profile& profile() const override { return *profile_; }
  bool isSoleHolder() const override;
  void onMet(std::unique_ptr<QueuePair> pair, const std::optional<Hello>& hello) override;
  void onMeetingFailed(const Failure& failure) override;

  void onReadinessChanged() override;
  void onWorkDue() override { wake(); }
  void onReadable() override { wake(); }
  void run(Time now) override;
  void followJoinedStream();
  void finishLeaving();
  bool startRelay();
  void runRelay();
  void afterLeft();
  bool watchKernel();
  void unwatchKernel();
  void tell(Event event, const Failure& why = {});
  void dismissOwner();
  void finish();

  Process& process_;
  std::shared_ptr<const Profile> profile_;
  Owner* owner_;
  OsSocket kernel_;
  Meeting* meeting_ = nullptr;
  std::optional<join::JoinedStream> joined_;
  std::unique_ptr<Relay> relay_;
  Time leaveDeadline_ = kNever;
  uint32_t resizes_ = 0;
  uint32_t otherHolders_ = 0;  // to whom this process has given the socket, counted up to two
  State state_ = State::kMeeting;
  bool accepted_ = false;
  bool awaitsRelease_ = false;  // see HandOverMark
  bool gaveAway_ = false;
  bool watchingKernel_ = false;
};

}  // namespace sdp::sockets
